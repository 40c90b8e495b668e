"""Both UIs in a real browser, used as a person uses them."""

import re

import onnx
import pytest
from playwright.sync_api import expect

from tests import models, servers
from tests.flows import browser
from tests.flows.api import mlflow_runs

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    with browser.opened(servers.require("chromium"), set()) as opened:
        yield opened


@pytest.fixture
def classifier(tmp_path):
    """Like PaddleOCR's direction classifier, it gives its height and its width one name. No guess fits its width."""
    model = models.parse(
        """net(float[n, 3, side, side] x) => (float[n, 4, 1, 1] y) {
            mixed = MatMul(x, columns) z = Conv(mixed, w) y = GlobalAveragePool(z)
        }""",
        columns=(192, 8),
        w=(4, 3, 1, 1),
    )
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_param = "?"
    onnx.save(model, tmp_path / "cls.onnx")
    return tmp_path / "cls.onnx"


def test_the_form_takes_its_own_advice_and_the_links_land_on_the_runs(start_up, page, classifier):
    up = start_up()

    def run(**fields):
        browser.open_form(page, up.prefect_url)
        browser.fill(page, Model=classifier, Trials=0, Threads=1, **fields)
        run_id = browser.submit(page)
        page.goto("about:blank")
        return run_id, up.prefect.outcome(run_id)

    _, refused = run()
    advice = re.search(r'`(x=\S+)` in "Shape"', refused["message"])
    assert refused["type"] == "FAILED" and advice and "--" not in refused["message"], refused["message"]
    sizes = iter(("1", "48", "192"))
    run_id, state = run(Shape=re.sub("N", lambda _: next(sizes), advice[1]))
    assert state["type"] == "COMPLETED", state
    (logged,) = mlflow_runs("cls")
    assert logged.data.metrics["speedup_vs_onnxruntime"] > 0

    page.goto(f"{up.prefect_url}/v2/runs/flow-run/{run_id}?tab=Artifacts")
    expect(page.get_by_text(re.compile("cls is .* ONNX Runtime")).first).to_be_visible()
    to_run, to_runs = (
        page.get_by_role("link", name=text).last.get_attribute("href")
        for text in ("Open the MLflow run", "all of the model's runs")
    )
    row = page.get_by_role("link", name=logged.info.run_name)
    # A first visit, by no link of ours.
    page.goto(f"{up.mlflow_url}/#/experiments")
    page.get_by_role("link", name="cls", exact=True).first.click()
    expect(row).to_be_visible()
    # The links hold for someone who last used the other view, too.
    for link, wanted in {to_runs: row, to_run: page.get_by_text("speedup_vs_onnxruntime").first}.items():
        page.evaluate("""localStorage["mlflow.workflowType_v1"] = '"genai"'""")
        page.goto("about:blank")
        page.goto(link)
        expect(wanted).to_be_visible()


def test_a_schedule_from_the_ui_outlives_a_restart_and_runs_the_job(start_up, page, tiny, tmp_path):
    (tmp_path / "job.yaml").write_text("{model: tiny.onnx, name: weekly, threads: 1, trials: 9, schedule: 168h}")

    def schedules(up):
        return sorted(up.prefect.get("/deployments/name/retune/weekly")["schedules"], key=lambda one: one["created"])

    up = start_up("--job=job.yaml")
    browser.open_deployment(page, up.prefect_url, "weekly")
    browser.add_schedule(page, "0 5 29 2 *", Trials=0)
    before = schedules(up)
    assert [one["schedule"].get("cron") for one in before] == [None, "0 5 29 2 *"]
    page.goto("about:blank")
    assert up.stop() == (0, "")

    up = start_up("--job=job.yaml")
    assert "retune/weekly, 168h, and on 1 schedule from the UI" in up.printed and schedules(up) == before
    browser.open_deployment(page, up.prefect_url, "weekly")
    expect(page.get_by_text(re.compile("05:00 AM.*February")).first).to_be_visible()
    page.goto("about:blank")

    # Prefect's scheduler makes the run of a past leap day, which is then due.
    deployment = before[0]["deployment_id"]
    up.prefect.post(
        f"/deployments/{deployment}/schedule", start_time="2024-02-29T04:59:59Z", end_time="2024-02-29T05:00:01Z"
    )
    (due,) = up.prefect.post(
        "/flow_runs/filter", flow_runs={"expected_start_time": {"before_": "2025-01-01T00:00:00Z"}}
    )
    assert (state := up.prefect.outcome(due["id"]))["type"] == "COMPLETED", state
    assert "0 trials" in up.prefect.artifacts(due["id"])["weekly-summary"]["data"]
