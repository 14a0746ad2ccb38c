import re
import shutil
import zipfile
from pathlib import Path
from urllib.parse import quote

import httpx

from tests.airflow.browser import browse
from tests.airflow.stack import part, until

FIXTURE = Path(__file__).parents[2] / "fixtures/output-v1"


def test_dags_start_unpaused_and_a_broken_job_hides_no_other(airflow):
    dags = airflow.dags()
    broken = {dag["dag_display_name"]: dag["description"] for dag in dags.values() if len(dag["tags"]) == 2}
    assert set(broken) == {"typo (broken)", "mistimed (broken)", "not a name (broken)", "tallyflow.toml (broken)"}
    assert "typo.py:2: AttributeError" in broken["typo (broken)"]
    assert "schedule must be cron" in broken["mistimed (broken)"]
    assert "[jobs.averge] names no job (did you mean 'average'?)" in broken["tallyflow.toml (broken)"]
    assert {"average", "cricket", "even_odd", "follower", "_overview"} <= set(dags)
    assert not any(dag["is_paused"] for name, dag in dags.items() if name != "nightly")
    assert "typo.py:2" in airflow.reason(airflow.finished(until(lambda: airflow.runs("typo"))[0]))


def test_the_form_the_report_tab_and_the_dashboard_in_a_browser(stack, airflow):
    (stack.root / "include/data/term").mkdir()
    (stack.root / "include/data/term/art.txt").write_text(
        "Zoé 71\nZoé 74\n<i>Al</i> 60\nAl ninety\nZoé ill\n", "cp1252"
    )
    with browse(airflow) as page:
        page.goto(f"{airflow.url}/dags/average")
        page.get_by_test_id("trigger-dag-button").click()
        assert page.locator("#element_encoding").input_value() == "cp1252"
        assert not re.search(r"\bnull\b", page.get_by_role("dialog").inner_text())
        assert page.locator("#element_output").input_value() == page.locator("#element_sheet").input_value() == ""
        page.locator("#element_missing").fill("absent\nill")
        page.locator("#element_input").fill("include/data/term")
        page.locator("#element_max_rejects").fill("25%")
        page.locator("#element_max_rejects").blur()
        page.get_by_test_id("trigger-dag-submit").click()
        page.wait_for_url("**/runs/**")
        page.get_by_role("link", name="Report", exact=True).click()
        tab = page.frame_locator("iframe")
        report = tab.frame_locator("iframe")
        assert "72.5" in report.get_by_role("row").filter(has_text="Zoé").first.inner_text()
        assert "60" in report.get_by_role("row").filter(has_text="<i>Al</i>").first.inner_text()
        with page.expect_download() as download:
            tab.get_by_role("link", name="part-r-00000").click()
        assert download.value.path().read_text() == "<i>Al</i>\t60\nZoé\t72\n"
        with page.expect_download() as download:
            tab.get_by_role("link", name="rejects.csv").click()
        assert "\ninclude/data/term/art.txt,4," in download.value.path().read_text()
        with page.expect_download() as download:
            tab.get_by_role("link", name="Download all").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            assert not any(str(stack.root).encode() in archive.read(name) for name in archive.namelist())
            assert any(name.endswith("report.html") for name in archive.namelist())
        tab.get_by_label("Find a key").fill("zo")
        tab.get_by_label("Find a key").press("Enter")
        report.get_by_text("<i>Al</i>").first.wait_for(state="detached")
        assert "72.5" in report.get_by_role("row").filter(has_text="Zoé").inner_text()
        with page.context.expect_page() as opened:
            tab.get_by_role("link", name="Full page").click()
        assert "A trial" in opened.value.locator("aside").inner_text()

        page.goto(page.get_by_role("link", name="Dask", exact=True).get_attribute("href"))
        assert page.url == f"{stack.dashboard}/status"
        airflow.trigger("average", cache=False)
        page.wait_for_function(
            """() => [...(window.Bokeh?.documents[0]?.all_models ?? [])]
                .some(model => [...(model.data?.name ?? [])].includes("average-read"))"""
        )


def test_a_run_logs_its_table_links_its_report_and_leaves_no_hand_over(stack, airflow):
    run = airflow.succeeded("average", cache=False)
    assert part(airflow.output(run)) == "Lisi\t89\nWanghua\t84\nZhangsan\t85\n"
    assert "Read 62 B of 62 B" in airflow.log(run, "reduce")
    assert "Zhangsan    85" in airflow.log(run, "report")
    links = airflow.of(run, "/taskInstances/report/links")["extra_links"]
    assert links["Report"].startswith(f"{airflow.url}/dags/average/runs/")
    assert links["Dask dashboard"] == f"{stack.dashboard}/status"
    assert not list((stack.root / ".tallyflow/handover/average").iterdir())

    first = airflow.output(run)
    assert airflow.clear(run, "publish")["state"] == "success"
    assert (second := airflow.output(run)) != first and part(second) == part(first)

    (late := stack.root / "include/data/average/Art.txt").write_text("Lisi 1\n")
    assert airflow.clear(run, "publish")["state"] == "failed" and "changed since this run" in airflow.reason(run)
    late.unlink()
    assert (stack.root / "include/output/average/latest").resolve() == Path(second)
    assert airflow.tab(run, "part-r-00000").text == part(second) and airflow.state("average") == "fine"


def test_a_run_of_the_first_release_keeps_its_links_and_its_report_behind_the_login(stack, airflow):
    run = airflow.runs("average")[0]
    assert run["run_type"] == "asset_triggered" and {task["state"] for task in airflow.tasks(run).values()} == {
        "success"
    }
    assert "Report" in airflow.of(run, "/taskInstances/reduce/links")["extra_links"]
    assert "orchestration" not in "".join(log.read_text() for log in (stack.root / ".tallyflow/logs").iterdir())
    assert "rejects.csv" in airflow.tab(run).text
    report = airflow.tab(run, "report.html")
    assert "王华" in report.text and "default-src 'none'" in report.headers["Content-Security-Policy"]
    assert airflow.tab(run, "result.parquet").content == (FIXTURE / "_report/result.parquet").read_bytes()
    assert airflow.tab(run, "tallyflow.toml").status_code == 404

    pages = f"/tallyflow/dags/average/runs/{quote(run['dag_run_id'])}/"
    for path in (pages, pages + "report.html", pages + "result.csv", "/tallyflow/overview"):
        assert httpx.get(airflow.url + path, trust_env=False).status_code == 401

    output = airflow.output(run)
    shutil.copytree(FIXTURE, stack.root / "private/output")
    airflow.of(run, "/taskInstances/publish/xcomEntries/return_value", "PATCH", value=f"{stack.root}/private/output")
    assert "must lie inside" in airflow.tab(run, "report.html").text
    airflow.of(run, "/taskInstances/publish/xcomEntries/return_value", "PATCH", value=output)


def test_bad_input_fails_without_a_retry_and_shows_its_line(stack, airflow):
    run = airflow.finished(airflow.trigger("average", input=["include/data/bad"]))
    assert run["state"] == "failed" and airflow.tasks(run)["reduce"]["try_number"] == 1
    assert "scores.txt:2:" in airflow.reason(run)
    page = airflow.tab(run).text
    assert "scores.txt:2:" in page and "&lt;b&gt;ninety" in page and "<b>" not in page
    assert '"Max rejects"' in airflow.reason(run) and "--" not in airflow.reason(run)
    assert "include/data/bad/scores.txt" in page and str(stack.root) not in page
    airflow.of(run, "", "PATCH", state="success")
    assert "marked as a success" in airflow.tab(run).text and "scores.txt:2:" in airflow.tab(run).text


def test_a_wrong_form_fails_with_its_reason(stack, airflow):
    (stack.root / "include/data/linked").mkdir()
    (stack.root / "include/data/linked/scores.txt").symlink_to(stack.root / "private/scores.txt")
    mistakes = [
        ({"encodng": "gbk"}, "did you mean 'encoding'"),
        ({"encoding": "klingon"}, "must be a text encoding"),
        ({"scheduler": "a-scheduler"}, "cannot choose its Dask scheduler"),
        ({"input": "include/data/../../private"}, "must lie inside"),
        ({"input": "include/data/linked"}, "leads outside"),
        ({"output": "private/out"}, "must lie inside"),
        ({"day": "2025-01-01"}, "{{ ds }}"),
    ]
    for run, reason in [(airflow.trigger("average", **conf), reason) for conf, reason in mistakes]:
        assert airflow.finished(run)["state"] == "failed" and reason in airflow.reason(run)
    assert airflow.state("average") == "fine"
