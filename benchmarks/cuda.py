"""On a machine with an NVIDIA GPU: the device's tests, then three models beside ONNX Runtime's CUDA provider.

python -m benchmarks.cuda                                      # all of it
python -m benchmarks.cuda --models minilm --budget 2m --no-tests

Each model goes from import to benchmark twice, at batch 1. In float32 the peer's TF32 is off. Under the accuracy goal
the peer is the fastest of its float32, its TF32 and its own conversion to float16 that meets the same goal.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import tvmflow
from benchmarks import suite
from benchmarks.real_models import alone, print_rows
from tvmflow import evaluation
from tvmflow.evaluation import gpu_peer, timing
from tvmflow.support import isolation
from tvmflow.targets import cuda
from tvmflow.targets.cuda import libraries
from tvmflow_runtime import accuracy

MODELS = ("resnet50", "minilm", "hifigan")
FLOOR = 1.2


def in_float16(path: Path, folder: Path) -> Path:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(convert_float_to_float16(onnx.load(path), keep_io_types=True))
    converted.topological_sort()
    onnx.save(converted.model, target := folder / "float16.onnx")
    return target


def measure(folder: Path, snr: float | None, seconds: float) -> dict[str, Any]:
    model = tvmflow.load(folder / "bundle")
    sample, original = model.samples()[0], model.original()
    np.savez(folder / "sample.npz", **sample.inputs)
    forms = {"float32": (lambda: original, False)}
    if snr:
        forms |= {"tf32": (lambda: original, True), "float16": (partial(in_float16, original, folder), True)}
    runs, failures = {timing.OURS: lambda: model.run(sample.inputs).values()}, {}
    for name, (make, tf32) in forms.items():
        try:
            runs[name] = gpu_peer.on_gpu("onnxruntime", make(), sample.inputs, tf32)
        except Exception as error:  # the peer's errors share no base class
            failures[name] = " ".join(str(error).split())[:300]
    outputs = {name: dict(zip(sample.expected, run(), strict=True)) for name, run in runs.items()}
    decibels = {name: accuracy.measure([given], [sample.expected])["snr"] for name, given in outputs.items()}
    with isolation.exclusive_timing():
        ms = {name: timed.p50_ms for name, timed in timing.interleave(runs, seconds).items()}
    fair = [name for name in forms if name in ms and (name == "float32" or decibels[name] >= snr)]
    return {
        "gpu": model.manifest.hardware.label,
        "verified": evaluation.verify(model).passed,
        "ms": ms,
        "snr": decibels,
        "peer": min(fair, key=ms.__getitem__, default=None),
        "peer_failures": failures,
        "replays": model.replays,
        "kernels": Counter(kernel.config.split()[0] for kernel in model.manifest.kernels),
        "formats": Counter(model.manifest.accuracy.formats.values() if model.manifest.accuracy else ()),
        "profile": str(evaluation.profile(model, seconds=seconds / 5)),
    }


def speedup(result: dict[str, Any]) -> float:
    return result["ms"][result["peer"]] / result["ms"][timing.OURS] if result.get("peer") else 0.0


def row(result: dict[str, Any]) -> list[str]:
    if "failure" in result:
        return [result["model"], result["goal"], f"FAILED: {result['failure']}", "", "", "", ""]
    ms, peer = result["ms"], result["peer"]
    return [
        result["model"],
        result["goal"],
        f"{ms[timing.OURS]:.3f}" + " UNVERIFIED" * (not result["verified"]),
        f"{ms[peer]:.3f} ({peer})" if peer else result["peer_failures"]["float32"],
        f"{speedup(result):.2f}x, {'met' if speedup(result) >= FLOOR else 'MISSED'}" if peer else "",
        f"{result['snr'][timing.OURS]:.0f}" + (f" against {result['snr'][peer]:.0f}" if peer else ""),
        "yes" if result["replays"] else "no",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", default=MODELS, help="default: %(default)s")
    parser.add_argument("--budget", default="5m", help="of each search (default: %(default)s)")
    parser.add_argument("--snr", type=float, default=40.0, help="the accuracy goal in dB (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=3.0, help="to time each runtime for (default: %(default)s)")
    parser.add_argument("--work", type=Path, default=Path("build/bench/cuda"), help="for bundles and results")
    parser.add_argument(
        "--tests", action=argparse.BooleanOptionalAction, default=True, help="run `pytest -m gpu` first"
    )
    options = parser.parse_args()
    if not (gpu := isolation.call(cuda.local_gpu)).arch:
        sys.exit(f"this machine has {gpu.absence}")
    found = {library.soname: str(library.path or "not installed") for library in (libraries.CUBLASLT, libraries.CUDNN)}
    with suppress(metadata.PackageNotFoundError):
        found["onnxruntime-gpu"] = "not installed"
        found["onnxruntime-gpu"] = metadata.version("onnxruntime-gpu")
    print(f"{gpu.name} ({gpu.arch}): {found}", flush=True)
    tests = [sys.executable, "-m", "pytest", "-m", "gpu", "--tb=short", Path(__file__).parent.parent / "tests"]
    status = subprocess.run(tests).returncode if options.tests else None

    work, results = options.work.resolve(), []
    for name in options.models:
        plain, goal = work / f"{name}-float32", f"snr={options.snr:g}"
        lowered = {"accuracy": goal, "sample": str(plain / "sample.npz")}
        for folder, snr, settings in ((plain, None, {}), (work / f"{name}-lowered", options.snr, lowered)):
            results.append(result := {"model": name, "goal": goal if snr else "float32"})
            try:
                suite.optimize(name, folder, {"target": "cuda", "budget": options.budget, **settings})
                result |= alone(measure, folder, snr, options.seconds)
                print(f"\n{name}, {result['goal']}\n{result['profile']}\n", flush=True)
            except (Exception, SystemExit) as error:  # one model's fault should not cost the others' results
                result["failure"] = str(error)
            work.mkdir(parents=True, exist_ok=True)
            (work / "results.json").write_text(
                json.dumps({"found": found, "pytest": status, "runs": results}, indent=1)
            )
    header = ["Model", "Goal", "tvmflow, ms", "ONNX Runtime, ms", f"Speed-up, for {FLOOR}x", "SNR, dB", "One graph"]
    print_rows([header, ["---"] * len(header), *map(row, results)])
    outcome = "not run" if status is None else "FAILED" if status else "passed"
    print(f"\npytest -m gpu: {outcome}. Saved {work}/results.json")
    sys.exit(bool(status) or not all(speedup(result) >= FLOOR and result["verified"] for result in results))


if __name__ == "__main__":
    main()
