"""Searches and compiles of whole models, through the real commands."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import tvmflow
from benchmarks import suite
from tvmflow import evaluation
from tvmflow.tuning import Options


def measure_search(work: Path, model: str, threads: int, budget: str) -> dict[str, Any]:
    summary = _summary(_short_search(work, model, threads, budget))
    seconds, allowed = summary["seconds"]["tuning"], 1.1 * _seconds(budget) + 5
    return {
        "trials": summary["trials"],
        "trials_per_minute": 60 * summary["trials"]["measured"] / seconds,
        "tuning_seconds": seconds,
        "allowed_seconds": allowed,
        "budget_kept": seconds <= allowed,
    }


def measure_convergence(
    work: Path, model: str, threads: int, budget: str, total: str, seconds: float
) -> dict[str, Any]:
    """The long search goes on from the short one's records, for the rest of the total."""
    short = _short_search(work, model, threads, budget)
    settings = {
        "threads": threads,
        "budget": _seconds(total) - _seconds(budget),
        "records": str(short / "store/records"),
    }
    long = _search(model, short.with_name(f"{short.name}-long"), settings, newer_than=short)
    untuned = short.with_name(f"{short.name}-untuned")
    _compile(short, untuned / "empty-store", untuned / "bundle")
    rivals = {"short": tvmflow.load(short / "bundle"), "untuned": tvmflow.load(untuned / "bundle")}
    timings = evaluation.benchmark(tvmflow.load(long / "bundle"), (), rivals=rivals, seconds=seconds).timings
    turns = {"long" if name == "tvmflow" else name: timing.turns_ms for name, timing in timings.items()}

    def ratio(first: str, second: str) -> float:
        return statistics.median(a / b for a, b in zip(turns[first], turns[second], strict=True))

    return {
        "latency_ms": {name: statistics.median(times) for name, times in turns.items()},
        "trials": {"short": _summary(short)["trials"], "long": _summary(long)["trials"]},
        "untuned_over_short": ratio("untuned", "short"),
        "untuned_over_long": ratio("untuned", "long"),
        "short_over_long": ratio("short", "long"),
    }


def measure_compile(work: Path, model: str, threads: int, budget: str) -> dict[str, Any]:
    short = _short_search(work, model, threads, budget)
    bundle = short.with_name(f"{short.name}-recompiled")
    start = time.monotonic()
    _compile(short, short / "store", bundle)
    return {"seconds": time.monotonic() - start, "tasks": tvmflow.load(bundle).manifest.task_counts}


def _short_search(work: Path, model: str, threads: int, budget: str) -> Path:
    return _search(model, work / f"{model}-{threads}-auto", {"threads": threads, "budget": budget, "kernels": "auto"})


def _search(model: str, folder: Path, settings: dict[str, Any], newer_than: Path | None = None) -> Path:
    done = folder / "search.json"
    if not done.exists() or (newer_than and done.stat().st_mtime < (newer_than / done.name).stat().st_mtime):
        suite.optimize(model, folder, settings)
    elif (earlier := json.loads(done.read_text())["job"]) != settings:
        sys.exit(f"{folder} holds a search with {earlier}: ask for that, or give another --work")
    return folder


def _compile(search: Path, store: Path, out: Path) -> None:
    job = json.loads((search / "job.json").read_text())
    del job["budget"]
    (path := search / "compile-job.json").write_text(json.dumps(job | {"out": str(out)}))
    state = {"TVMFLOW_HOME": str(search.parent / "home"), "TVMFLOW_STORE": str(store)}
    command = [sys.executable, "-m", "tvmflow", "compile", "--job", str(path)]
    subprocess.run(command, env=os.environ | state, stdout=sys.stderr, check=True)


def _summary(folder: Path) -> Any:
    return json.loads((folder / "summary.json").read_text())


def _seconds(duration: str) -> float:
    return Options(budget=duration).budget
