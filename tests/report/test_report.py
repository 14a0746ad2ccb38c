import re
import shutil
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipelines
from pipelines.report.chart import charts, leading_measure
from pipelines.report.page import render_report
from pipelines.report.rows import render_rows
from pipelines.sinks.stored import open_result
from pipelines.sources.storage import Storage
from tests.sinks.results import TYPED, publish, result_of

MARKUP = '"><img src=x onerror=alert(1)></svg><script>alert(2)</script>{{7*7}}'


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """The report of an output, which must ask for nothing else, fit a phone, and link to no other file."""
    with browser.new_context(viewport={"width": 390, "height": 800}, offline=True) as context:

        def open_report(output):
            page, asked, report = context.new_page(), [], Path(output, "_report/report.html")
            page.on("request", lambda request: asked.append(request.url))
            page.goto(report.as_uri())
            assert asked == [report.as_uri()]
            assert page.locator("script, img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 390
            assert page.locator("a:not([href^='#'], [href^='data:'])").count() == 0
            return page

        yield open_report


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_a_small_run(opened, folder):
    scores = folder({"math.csv": "Name,Score\nLisi,90\nLisi,80\nLisi,80\nWang,1200\nZhao,NA\nZhao,x\n"})
    page = opened(pipelines.run("average", [scores], max_rejects=1).output)
    figures = dict(zip(texts(page, "dt"), texts(page, "dd:not(.key)"), strict=True))
    assert figures == {
        "Result rows": "3",
        "Highest mean": "1,200",
        "Lowest mean": "83.33",
        "Records used": "5",
        "Missing cells": "1",
        "Rejected": "1",
    }
    short, long = (bar.bounding_box()["width"] for bar in page.locator(".bars rect").all())
    assert short / long == pytest.approx(83.33 / 1200, abs=0.01)
    for phrase in ("6 read = 5 used + 0 filtered + 1 rejected", "comma, header in line 1", "Zhao,x", "1 missing"):
        assert phrase in page.inner_text("main")


@pytest.mark.parametrize(
    ("table", "keys"), [({"key": ["even", "odd"], "sum": [8000, None]}, ["key"]), ({"even": [8000], "odd": [None]}, [])]
)
def test_a_tiny_result_is_its_own_headline(opened, table, keys):
    page = opened(publish(result_of(table, keys)))
    assert (texts(page, "dt")[:2], texts(page, "dd")[:2]) == (["even", "odd"], ["8,000", "none"])


def test_a_million_keys_and_100000_files_make_a_small_page(opened):
    numbers = pl.arange(10**6, eager=True)
    result = result_of({"key": numbers.cast(pl.String), "n": numbers})
    files = result.account.files
    files *= 50_000
    files[-1] = replace(files[-1], path="last.csv", notes=["odd"])
    page = opened(publish(result))
    assert Path("out/_report/report.html").stat().st_size < 100_000
    assert texts(page, ".bars .label") == [str(999_999 - rank) for rank in range(20)]
    assert sum(int(title.split(": ")[1].replace(",", "")) for title in texts(page, ".histogram title")) == 10**6
    for phrase in ("The first 200 of 1,000,000 rows", "50 of the 100,000 files", "last.csv"):
        assert phrase in page.inner_text("main")


def test_text_stays_text_everywhere(opened):
    table = {MARKUP: [MARKUP, "\x1b[2J\u202e" + "w" * 5000], f"{MARKUP}!": [1, 2]}
    changes = {"job": MARKUP, "description": MARKUP, "notes": [MARKUP], "options": {"columns": [MARKUP]}}
    result = result_of(table, rejects=[(MARKUP, 1, MARKUP, MARKUP, MARKUP)], **changes)
    result.account.files[0] = replace(result.account.files[0], path=MARKUP + "\udcff", layout=MARKUP)
    page = opened(publish(result))
    for selector in ("h1", "header p", "dt", ".label", "#table th", "#table td", "li", "td code"):
        assert texts(page, selector)[0] == MARKUP
    assert page.get_attribute(".label", "title") == MARKUP
    assert texts(page, "#table td")[2].startswith("\\x1b[2J\\u202ewww")


def test_a_forwarded_report_names_no_folders_and_carries_its_table(browser, folder, tmp_path):
    scores = folder({"a b/math.csv": "Name,Score\nLisi,90\nZhao,x\nTotal,90\n", "a b/old.tmp": ""})
    output = pipelines.run("average", [scores, folder({"more.txt": "Wu 1\n"}) / "*.txt"], max_rejects=1).output
    saved = Path(shutil.copy(f"{output}/_report/report.html", tmp_path / "forwarded.html"))
    assert tmp_path.name not in saved.read_text()
    with browser.new_context(color_scheme="dark") as context:
        page = context.new_page()
        page.goto(saved.as_uri())
        assert "input1/a b/math.csv" in page.inner_text("ul")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
        with page.expect_download() as download:
            page.get_by_text("Download the whole table").click()
        assert download.value.path().read_bytes() == Path(output, "_report/result.csv").read_bytes()


def test_every_type_is_shown_and_keys_are_not_rounded(opened):
    page = opened(publish(result_of(TYPED.with_columns(key=pl.Series([0.123456, 1, 2])))))
    assert texts(page, "#table td")[:10] == [
        *("0.123456", "true", "2025-03-04", "2025-03-04 09:05:00", "2025-07-01 12:00:00+02:00"),
        *("09:30:00", "26:30:00", "17", "1.5", "0.3333"),
    ]


def test_one_key_is_found_among_300000_and_the_rest_are_paged(browser):
    keys = pl.arange(300_000, eager=True).cast(pl.String).append(pl.Series([MARKUP])).sort()
    result = open_result(publish(result_of({"key": keys, "n": range(300_001)})), Storage())

    def serve(route):
        asked = dict(parse_qsl(urlsplit(route.request.url).query))
        route.fulfill(
            content_type="text/html", body=render_rows(result, asked.get("find", ""), int(asked.get("page", 1)))
        )

    def keys_after(step):
        with page.expect_navigation():
            step()
        return texts(page, "#table td:first-child")

    def find(text):
        page.fill("[type=search]", text)
        return keys_after(page.get_by_role("button").click)

    with browser.new_context(viewport={"width": 390, "height": 800}, java_script_enabled=False) as context:
        page = context.new_page()
        page.route("**/*", serve)
        page.goto("http://127.0.0.1/rows")
        assert keys_after(page.get_by_text("Next").click) == [str(key) for key in range(100, 200)]
        assert keys_after(page.get_by_text("Last").click) == [MARKUP]
        assert find("299998") == ["299998"]
        assert find("999")[:2] == ["999", "1999"]
        page.fill("[type=number]", "2")
        assert len(keys_after(lambda: page.press("[type=number]", "Enter"))) == 100
        assert f"101 to 200 of {keys.str.contains('999').sum():,} that match" in page.inner_text("#count")
        assert find(MARKUP.upper()) == [MARKUP]
        assert page.locator("script, img").count() == 0
        assert find(".*") == []


def test_a_search_spans_several_keys_and_puts_the_very_key_first():
    result = result_of({"shop": ["Bar Harbour", "Harbour", "Harbour"], "year": [2025, 2024, 2025]}, ["shop", "year"])
    found = re.findall(r"<td>(.*?)</td><td.*?>(\d+)", render_rows(result, " harbour  2025", page=99))
    assert found == [("Harbour", "2025"), ("Bar Harbour", "2025")]


def drawn(keys, values=None):
    return charts(pl.LazyFrame({"0": keys, "value": values or range(len(keys))}), "n", "key")


@pytest.mark.parametrize(
    ("keys", "kinds"),
    [
        (["a"], []),
        (["a", "b", "c"], ["bars"]),
        ([f"key {n}" for n in range(31)], ["bars", "histogram"]),
        ([None, date(2025, 1, 1), date(2025, 1, 2)], ["line"]),
        (["", "2025-01-01", "2025-01-02"], ["line"]),
        (["2024-12", "2025-01", "2025-02"], ["line"]),
        ([datetime(2025, 1, 1, hour) for hour in range(3)], ["line"]),
        ([2023, 2024, 2025], ["line"]),
        ([1001, 1002, 1003], ["bars"]),
        (["2025-01-01", "2025-01-02", "2025-13-45"], ["bars"]),
        ([date(2025, 1, 1)] * 3, ["bars"]),
    ],
)
def test_the_chart_suits_the_keys(keys, kinds):
    assert [chart.kind for chart in drawn(keys)] == kinds


def test_a_long_line_keeps_its_spike():
    days = [date(1900, 1, 1) + timedelta(days) for days in range(40_000)]
    (line,) = drawn(days, [100 * (n == 12_345) for n in range(40_000)])
    assert len(line.points) < 1000
    assert (30.86, 100) in line.points


def test_negative_bars_start_from_zero():
    (bars,) = drawn(["loss", "gain"], [-1, 3])
    assert [(bar.start, bar.end) for bar in bars.marks] == [(0, 25), (25, 100)]


def test_a_count_leads_only_when_the_job_is_about_it():
    table = pl.DataFrame({"key": [1], "count": [1], "sales_sum": [1]})
    assert leading_measure(table.schema, ["key"], table.columns) == "sales_sum"
    assert leading_measure(table.schema, ["key"], ["key", "count"]) == "count"


COLUMNS = {
    pl.Float64: st.floats(),
    pl.Int64: st.integers(-(2**63), 2**63 - 1),
    pl.Decimal(38, 2): st.integers(-(10**27), 10**27).map(lambda cents: Decimal(cents) / 100),
}


@settings(max_examples=150)
@given(st.data(), st.sampled_from(list(COLUMNS)), st.sampled_from([0, 1, 2, 5, 40]), st.booleans())
def test_any_numbers_are_drawn_within_the_chart(data, dtype, rows, dated):
    few = data.draw(st.lists(st.none() | COLUMNS[dtype], min_size=1, max_size=4))
    keys = [date(2025, 1, 1) + timedelta(row) if dated else f"k{row}" for row in range(rows)]
    page = render_report(result_of({"key": keys, "n": pl.Series((few * rows)[:rows], dtype=dtype)}))
    places = re.findall(r' (?:c?[xy][12]?|width|height)="([^"]*)%"', page)
    assert all(0 <= float(place) <= 100 for place in places)
    assert page.count("<tr><td") >= rows
