"""Drives both UIs in headless Chromium: starts two runs from Prefect's form, and compares them in MLflow.

python -m benchmarks.ui [--out DIR]
"""

import argparse
import re
import shutil
import time
from pathlib import Path

import httpx
from playwright.sync_api import Page, expect

from benchmarks import team
from tests.flows import browser
from tvmflow.tracking.links import runs_url

_SHOWN_MODEL = "s3://models/vocoder.onnx"


def submit(page: Page, servers: team.Team, strategy: str, trials: int, out: Path) -> str:
    """Fill in the form as a person would, and give the run's id."""
    browser.open_form(page, servers.prefect)
    browser.fill(page, Model=_SHOWN_MODEL, Budget="2m", Trials=trials, Threads=1)
    page.get_by_role("heading", name="Parameters").click()
    page.screenshot(path=out / "prefect-form.png")
    browser.fill(page, Model=servers.model, Strategy=strategy)
    return browser.submit(page)


def wait_for_end(servers: team.Team, run: str) -> None:
    while (state := httpx.get(f"{servers.prefect}/api/flow_runs/{run}", timeout=60).json()["state"])[
        "type"
    ] != "COMPLETED":
        assert state["type"] in ("SCHEDULED", "PENDING", "RUNNING"), state
        time.sleep(2)


def look_at_run(page: Page, servers: team.Team, run: str, out: Path) -> str:
    """Check the run's page, and give its link to MLflow."""
    page.goto(f"{servers.prefect}/v2/runs/flow-run/{run}")
    expect(page.get_by_text("Completed").first).to_be_visible()
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_text(re.compile(r"task-\d+-conv1d-round-\d")).first).to_be_attached()
    page.wait_for_timeout(3000)
    page.screenshot(path=out / "prefect-tasks.png")
    page.get_by_role("tab", name="Artifacts").click()
    for key in ("vocoder-tasks", "vocoder-summary", "vocoder-mlflow"):
        expect(page.get_by_text(key).first).to_be_visible()
    page.screenshot(path=out / "prefect-run.png")
    link = page.get_by_role("link", name="Open the MLflow run").last.get_attribute("href")
    for key, text in {"vocoder-tasks": "winner", "vocoder-summary": "ONNX Runtime"}.items():
        page.goto(f"{servers.prefect}/v2/runs/flow-run/{run}?tab=Artifacts")
        page.get_by_text(key).first.click()
        expect(page.get_by_text(text).first).to_be_visible()
        page.wait_for_timeout(2000)
        page.screenshot(path=out / f"prefect-{key}.png")
    return link


def compare(page: Page, link: str, out: Path) -> None:
    page.goto(link)
    expect(page.get_by_text("speedup_vs_onnxruntime").first).to_be_visible()
    if (close_assistant := page.get_by_role("button", name="Close", exact=True)).count():
        close_assistant.last.click()
    page.screenshot(path=out / "mlflow-run.png")
    page.goto(runs_url(link))
    expect(page.get_by_role("link", name=re.compile("^vocoder-"))).to_have_count(2)
    page.locator(".ag-header-select-all input:visible").first.click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    page.wait_for_timeout(3000)
    page.screenshot(path=out / "mlflow-compare.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/ui"), help="where the screenshots go")
    out, outside = parser.parse_args().out, set()

    if not (chromium := shutil.which("chromium")):
        raise SystemExit("chromium is not on PATH")
    with team.running() as servers, browser.opened(chromium, outside) as page:
        runs = [submit(page, servers, strategy, trials, out) for strategy, trials in (("random", 8), ("xgb", 24))]
        # An open page polls the server, which would disturb the timings.
        page.goto("about:blank")
        for run in runs:
            wait_for_end(servers, run)
        compare(page, look_at_run(page, servers, runs[-1], out), out)
    print(f"Two runs were started from the form, completed and compared. Screenshots: {out}")
    print(f"Requests that the pages tried to send elsewhere: {', '.join(sorted(outside)) or 'none'}")


if __name__ == "__main__":
    main()
