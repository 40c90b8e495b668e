"""A run's params and metrics. Every run uses the same names, so that MLflow can compare any two."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any

from tvmflow.ops.accuracy.choice import counted
from tvmflow.ops.job import Job
from tvmflow.ops.report.summary import Summary
from tvmflow.ops.stages import StoredModel
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.manifest import Manifest

_PACKAGES = {"tvmflow": "tvmflow", "tvm": "apache-tvm", "onnx": "onnx", "onnxruntime": "onnxruntime"}
_STATISTICS = ("mean", "std", "p50", "p90", "p99")


def params(job: Job, model: StoredModel, hardware: Hardware) -> dict[str, str]:
    """The job's keys as resolved for this model, the hardware, the versions and the model's digest."""
    values = job.model_dump(mode="json", exclude={"models", "print_json", "rpc_key"})
    values |= model.spec.model_dump(mode="json")
    values |= {"name": model.spec.label, "threads": hardware.threads, "budget": job.budget_seconds}
    values |= {"model_sha256": model.source_sha256, "buckets": model.buckets, "job": job.label}
    values |= _prefixed(
        "hardware",
        {name: value for name, value in asdict(hardware).items() if name != "threads"}
        | {"fingerprint": hardware.fingerprint},
    )
    values |= _prefixed("version", {name: metadata.version(package) for name, package in _PACKAGES.items()})
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}


def adopted_params(job: Job, manifest: Manifest) -> dict[str, str]:
    """The same names for a bundle that was built elsewhere. What its manifest does not say is empty."""
    names = [port.name for port in manifest.given_inputs]
    buckets = tuple(dict(zip(names, shapes, strict=False)) for shapes in manifest.input_shapes)
    model = StoredModel(spec=job.specs[0], uri="", source_sha256=manifest.source_sha256, buckets=buckets)
    known = ("name", "job", "model", "threads", "model_sha256", "buckets", "hardware")
    values = params(job, model, manifest.hardware)
    values = {key: value if key.partition(".")[0] in known else "" for key, value in values.items()}
    versions = {name: manifest.versions.get(name, "") for name in _PACKAGES}
    return values | {"target": manifest.target, "executor": manifest.executor} | _prefixed("version", versions)


def metrics(summary: Summary) -> dict[str, float]:
    """What a run has not measured is NaN."""
    decision = summary.promotion
    values: dict[str, float | None] = {
        "speedup_vs_onnxruntime": summary.speedup_vs_onnxruntime,
        "speedup_vs_champion": decision.speedup.median if decision and decision.speedup else None,
        "difference_vs_champion": decision.difference.relative_error if decision and decision.difference else None,
        "speedup_vs_untuned": summary.race.speedup if summary.race else None,
        "tuned_won": summary.race.winner == "tuned" if summary.race else None,
        "relative_error": summary.relative_error,
        "verified": summary.verified,
        "promoted": summary.promoted,
    }
    for group in ("latency_ms", "tasks", "trials", "seconds"):
        values |= _prefixed(group, getattr(summary, group))
    if record := summary.accuracy:
        values |= _prefixed("accuracy", record.measured) | _prefixed("accuracy.goal", record.goal)
        values |= _prefixed("layers", counted(record.formats)) | {"accuracy.samples": record.samples}
    for runtime, latency in summary.latency_ms.items():
        for statistic in _STATISTICS:
            figures = (getattr(benchmark.timings[runtime], f"{statistic}_ms") for benchmark in summary.benchmarks)
            values[f"latency_ms.{runtime}.{statistic}"] = latency and statistics.fmean(figures)
    return {key: math.nan if value is None else float(value) for key, value in values.items()}


def curves(curve: Sequence[tuple[float, int, float]]) -> dict[str, list[tuple[int, float]]]:
    """The search's objective and clock, with the number of trials as the step."""
    latest = {trials: (seconds, objective) for seconds, trials, objective in curve} or {0: (0.0, math.nan)}
    return {
        "tuning.objective_ms": [(trials, objective * 1e3) for trials, (_, objective) in latest.items()],
        "tuning.seconds": [(trials, seconds) for trials, (seconds, _) in latest.items()],
    }


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{key}": value for key, value in values.items()}
