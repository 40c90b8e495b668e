"""What a finished flow run shows in the Prefect UI. Names from models and jobs stay text."""

import logging
import re
from collections.abc import Iterable

import httpx
from prefect.client.schemas.actions import ArtifactCreate
from prefect.context import FlowRunContext

from tvmflow.evaluation.timing import OURS
from tvmflow.ops.report import words
from tvmflow.ops.report.summary import PEER_NAMES, Summary
from tvmflow.support.credentials import scrub
from tvmflow.tracking.links import runs_url
from tvmflow.tuning import Scheduler

log = logging.getLogger(__name__)
# Prefect's UI gets slow with more.
_MOST_ROWS = 200


def show_tasks(name: str, search: Scheduler) -> None:
    """The tasks that cost the most come first."""
    tasks = sorted(search.progress(), key=lambda task: -task.weight * (task.best_seconds or 0))
    rows = [
        [
            task.index,
            f"{task.op} {task.summary}",
            task.weight,
            task.trials,
            *(words.duration(s).replace(" ", "\N{NO-BREAK SPACE}") for s in (task.default_seconds, task.best_seconds)),
            task.problem or task.best or "default",
        ]
        for task in tasks[:_MOST_ROWS]
    ]
    table = _table(["#", "task", "calls", "trials", "default", "best", "winner"], rows)
    more = f"\n\nand {len(tasks) - _MOST_ROWS} more" if len(tasks) > _MOST_ROWS else ""
    _create("tasks", name, "Each task's default and best kernel", table + more)


def show_summary(summary: Summary, retune: str = "") -> None:
    mlflow_url = summary.mlflow_run_url
    latency, speedup = summary.latency_ms, summary.speedup_vs_onnxruntime
    verdict = "is verified" if summary.verified else "is built, but not verified"
    verdict = f"is {words.comparison(speedup, 'ONNX Runtime')}" if speedup else verdict
    rows = {
        "retune": retune,
        "promotion": summary.promotion.verdict if summary.promotion else "",
        "latency": _milliseconds(latency.get(OURS)),
        "ONNX Runtime": _milliseconds(latency.get("onnxruntime")),
        "no comparison": "; ".join(f"{PEER_NAMES[peer]}: {why}" for peer, why in summary.peer_failures.items()),
        "accuracy": "" if summary.relative_error is None else words.error(summary.relative_error),
        "goal": words.accuracy(summary.accuracy) if summary.accuracy else "",
        "kernels": words.task_counts(summary.tasks),
        "search": f"{words.count(summary.trials['measured'], 'trial')}; {summary.stop_reason}",
    }
    link = f"MLflow run {summary.mlflow_run_id}"
    if mlflow_url:
        link = (
            f"[Open the MLflow run]({scrub(mlflow_url)}), or [all of the model's runs]({runs_url(scrub(mlflow_url))})"
        )
    lines = "\n".join(f"- **{label}:** {words.markdown(scrub(value))}" for label, value in rows.items() if value)
    headline = words.markdown(f"{summary.name} {verdict}")
    # A code block scrolls, where text would run into the next column.
    bundle = f"The bundle:\n\n    {scrub(summary.store_uri)}"
    _create("summary", summary.name, headline, f"### {headline}\n\n{lines}\n\n{bundle}\n\n{link}")
    if mlflow_url:
        _create("mlflow", summary.name, link, link)


def _milliseconds(value: float | None) -> str:
    return words.duration(value / 1e3) if value else ""


def _table(columns: list[str], rows: Iterable[Iterable[object]]) -> str:
    cells = [[words.markdown(scrub(str(cell))) for cell in row] for row in [columns, *rows]]
    return "\n".join(f"| {' | '.join(row)} |" for row in [cells[0], ["---"] * len(columns), *cells[1:]])


def _create(kind: str, name: str, description: str, markdown: str) -> None:
    """Artifacts of one key form a history in the UI. A key takes only lower case, digits and dashes."""
    context = FlowRunContext.get()
    assert context and context.flow_run
    key = f"{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-')[:100] or 'model'}-{kind}"
    artifact = ArtifactCreate(
        type="markdown", key=key, description=description, data=markdown, flow_run_id=context.flow_run.id
    )
    try:
        context.client.create_artifact(artifact)
    except httpx.HTTPError as error:  # no reason to lose the build
        log.warning("Prefect did not take the artifact %s (%s)", key, type(error).__name__)
