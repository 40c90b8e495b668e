"""Compiles real exports as a new user would, with no search, and sets each beside ONNX Runtime.

python -m benchmarks.real_models --torch /path/to/python     # all of them
python -m benchmarks.real_models minilm whisper-tiny-encoder --profile

DistilBERT and DINOv2 are exported once, by a Python that has torch, transformers and onnxscript.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import tvmflow
from benchmarks import models
from tvmflow import evaluation
from tvmflow.records.record import Trace

EXPORTS = Path(__file__).with_name("exports")
_MINILM = "--dim batch_size=1 --dim sequence_length=128"
_HUB = {
    "minilm": ("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx", _MINILM),
    "minilm-quantised": ("hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx", _MINILM),
    "whisper-tiny-encoder": ("hf://Xenova/whisper-tiny/onnx/encoder_model.onnx", "--shape input_features=1,80,3000"),
}
_TORCH = {"distilbert": "--dim batch=1 --dim length=128", "dinov2-small": "--dim batch=1"}
_LIGHT = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"
NAMES = (*_HUB, *_TORCH, *_LIGHT.split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES, help="default: %(default)s")
    parser.add_argument("--torch", default=sys.executable, help="the Python that exports from PyTorch")
    parser.add_argument("--profile", action="store_true", help="print each model's kernels too")
    add_shared_options(parser)
    options = parser.parse_args()

    header = ["Model", "Error", "Tolerance", "In stock kernels", "tvmflow, ms", "ONNX Runtime, ms", "Speed-up"]
    print_rows([[*header, "Compiled in, s"], ["---"] * (len(header) + 1)])
    failed = False
    for name in options.names:
        bundle, start = options.work / name, time.monotonic()
        try:
            model, flags = source(name, options.models, options.torch)
            start = time.monotonic()
            compile_as_user(model, [*flags.split(), "--threads", str(options.threads)], bundle)
        except subprocess.CalledProcessError as error:
            print_rows([[name, f"FAILED with exit status {error.returncode}"]])
            failed = True
            continue
        seconds = time.monotonic() - start
        print_rows([[name, *alone(measure, bundle, options.seconds, options.profile), f"{seconds:.0f}"]])
    sys.exit(failed)


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=3.0, help="to time each runtime for (default: %(default)s)")
    parser.add_argument("--models", type=Path, default=Path("build/bench/models"), help="keeps the exported models")
    parser.add_argument("--work", type=Path, default=Path("build/bench/real"), help="for the bundles")


def source(name: str, cache: Path, torch: str) -> tuple[str | Path, str]:
    """The model as `tvmflow compile` takes it, and the flags that it needs."""
    if name in _HUB:
        return _HUB[name]
    if name not in _TORCH:
        return models.get(name, cache).path, ""
    if not (path := cache / f"{name}.onnx").exists():
        cache.mkdir(parents=True, exist_ok=True)
        subprocess.run([torch, EXPORTS / "torch_models.py", name, path], check=True, stdout=sys.stderr)
    return path, _TORCH[name]


def compile_command(model: str | Path, flags: Sequence[str], bundle: Path) -> list[str | Path]:
    return [sys.executable, "-m", "tvmflow", "compile", model, *flags, "--out", bundle, "--json"]


def compile_as_user(model: str | Path, flags: Sequence[str], bundle: Path) -> Any:
    return json.loads(subprocess.run(compile_command(model, flags, bundle), check=True, stdout=subprocess.PIPE).stdout)


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, so that no runtime's threads or memory outlive their model."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(bundle: Path, seconds: float, show_profile: bool) -> list[str]:
    model = tvmflow.load(bundle)
    verification = evaluation.verify(model)
    timed, profile = evaluation.benchmark(model, seconds=seconds), evaluation.profile(model, seconds=seconds)
    if show_profile:
        print(profile, file=sys.stderr)
    return [
        f"{verification.relative_error:.1e}" + ("" if verification.passed else " FAILED"),
        f"{verification.worst.rtol:.1e}",
        f"{sum(kernel.share for kernel in profile.kernels if kernel.config == str(Trace())):.0%}",
        *(f"{timed.timings[runtime].p50_ms:.1f}" for runtime in ("tvmflow", "onnxruntime")),
        f"{timed.speedup('onnxruntime'):.2f}x",
    ]


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
