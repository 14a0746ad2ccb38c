import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def browse(airflow, path="/"):
    """A page in headless Chromium, sent from `path` to Airflow's own login form, and logged in there."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        page = browser.new_page(viewport={"width": 1400, "height": 900}, locale="en-US", color_scheme="null")
        page.set_default_timeout(120_000)
        page.goto(airflow.url + path)
        page.locator("[name=username]").fill("admin")
        page.locator("[name=password]").fill(airflow.password)
        page.locator("[type=submit]").click()
        page.wait_for_url(lambda url: "/auth/" not in url)
        yield page
