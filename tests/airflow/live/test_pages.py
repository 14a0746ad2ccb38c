import json
from dataclasses import replace
from urllib.parse import quote

from pipelines.airflow.state import JobState
from tests.airflow.browser import browse
from tests.airflow.stack import Airflow, part, until, write


def test_a_replaced_output_is_not_shown_as_the_first_runs(stack, airflow):
    write(stack.root, {"include/data/other/a.txt": "Ann 1\n"})
    first = airflow.trigger("average", output="include/output/same")
    second = airflow.succeeded("average", output="include/output/same", input="include/data/other")
    assert "has replaced it" in airflow.tab(first).text and airflow.tab(first, "part-r-00000").status_code == 404
    assert airflow.tab(second, "part-r-00000").text == "Ann\t1\n"


def test_a_run_that_is_stopped_in_publish_shows_what_it_published(stack, airflow):
    state = JobState(stack.root / ".tallyflow", "average")
    with state.lock("health"):  # which `publish` needs for its last step
        run = airflow.trigger("average")
        record = until(lambda: (record := state.run(run["dag_run_id"])).published and record)
        airflow.of(run, "", "PATCH", state="failed")
        latest = part(stack.root / "include/output/average/latest")
        assert "published this, and then was stopped" in airflow.tab(run).text
        # As it is if the task is killed just after the folder has appeared.
        planned = replace(record.published, place=f"{stack.root}/include/output/average")
        state.save_run(run["dag_run_id"], replace(record, published=None, publishing=planned))
        assert airflow.tab(run, "part-r-00000").text == latest
        state.save_run(
            run["dag_run_id"], replace(record, published=None, publishing=replace(planned, identity="other"))
        )
        assert "before it had published" in airflow.tab(run).text


def test_other_dags_start_a_job_or_hold_one_as_a_task(stack, airflow):
    starter, example = airflow.trigger("starter"), airflow.succeeded("exam_results")
    assert part(stack.root / "include/output/exams/spring") == "Ann\t82\nBo\t64\n"
    assert airflow.of(example, "/taskInstances/count_pupils/xcomEntries/return_value")["value"] == 2
    assert airflow.finished(starter)["state"] == "success"
    started = airflow.finished({"dag_id": "average", "dag_run_id": "by-operator"})
    assert {task["state"] for task in airflow.tasks(started).values()} == {"success"}


def test_a_user_sees_only_the_results_of_the_dags_open_to_them(stack, airflow):
    guest = Airflow(
        airflow.url, json.loads((stack.root / ".tallyflow/secrets/logins.json").read_text())["guest"], "guest"
    )
    page = guest.http.get("/tallyflow/overview").text
    assert "Lisi" in page or "王华" in page
    assert page.count("<section") == 1 and "averge" not in page
    assert guest.tab(airflow.runs("average")[0], "result.csv").status_code == 200
    assert "cricket" not in guest.tab(airflow.nth_run("_overview", 1)).text
    for job in ("cricket", "even_odd"):
        run = airflow.nth_run(job, 1)
        for name in ("", "report.html", "rows", "result.csv", "all.zip"):
            path = f"/tallyflow/dags/{job}/outputs/{airflow.output(run).rpartition('/')[2]}/{name}"
            assert guest.tab(run, name).status_code == guest.http.get(path).status_code == 403
            assert airflow.tab(run, name).status_code == airflow.http.get(path).status_code == 200


def test_an_edit_to_a_job_its_lookup_or_its_settings_starts_a_run_and_a_slip_shows(stack, airflow):
    job, settings = stack.root / "jobs/edited.py", stack.root / "tallyflow.toml"

    def edit(path, old, new):
        path.write_text(path.read_text().replace(old, new))
        airflow.reparse()

    def publishes(text):
        latest = stack.root / "include/output/edited/latest"
        until(lambda: latest.exists() and part(latest) == text and airflow.state("edited") == "fine")

    publishes("red\t3\n")
    write(stack.root, {"teams.csv": "key,team\na,red\nb,blue\n"})
    publishes("blue\t2\nred\t1\n")
    assert "Since" not in airflow.results("edited") and "first" not in airflow.results("edited")  # keep = 1
    assert "has since been removed" in airflow.tab(airflow.runs("edited")[0]).text
    edit(settings, "keep = 1\n", "keep = 1\ntop = 1\n")
    publishes("blue\t2\n")

    edit(job, 'Sum("n")', 'Sum("n"')
    edit(settings, "[jobs.averge]", "[jobs.averge")
    until(lambda: airflow.runs("edited")[-1]["state"] == "failed")
    assert airflow.state("edited") == "broken" and "jobs/edited.py:4" in airflow.results("edited")
    line = settings.read_text().splitlines().index("[jobs.averge") + 1
    assert f"line {line}" in airflow.http.get("/tallyflow/overview").text
    until(lambda: f"line {line}" in airflow.dags()["_settings"]["description"])
    assert airflow.tab(airflow.runs("average")[0], "report.html").status_code == 200

    edit(job, 'Sum("n"', 'Sum(__import__("polars").col("n") * 10)')
    publishes("blue\t20\n")  # by the last settings that loaded
    edit(settings, "[jobs.averge", "[jobs.averge]")


def test_results_in_a_browser_from_the_login_to_a_run_in_the_dark_and_on_a_phone(airflow):
    run = airflow.runs("average")[0]
    with browse(airflow, f"/tallyflow/dags/average/runs/{quote(run['dag_run_id'])}/") as page:
        page.frame_locator("iframe").get_by_text("王华").first.wait_for()
        page.evaluate("localStorage.setItem('theme', 'dark')")
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"{airflow.url}/plugin/tallyflow-overview")
        results = page.frame_locator("iframe")
        results.locator("section").last.wait_for()
        order = ["broken", "failing", "late", "running", "fine", "new"]
        states = results.locator("h2 + .state").all_inner_texts()
        assert states[0] == "broken" and states == sorted(states, key=order.index)
        body = results.locator("body")
        assert body.evaluate("body => getComputedStyle(body).backgroundColor") == "rgb(18, 22, 28)"
        assert body.evaluate("body => body.scrollWidth <= innerWidth")
        results.locator("#job-average").get_by_role("link", name="Latest run").click()
        page.wait_for_url("**/dags/average/runs/**")
