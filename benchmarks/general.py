"""Times the general build beside buckets, at sizes that it was not built around.

python -m benchmarks.general [minilm] [hifigan] --threads 1
"""

import argparse
import time
from pathlib import Path
from typing import Any

import tvmflow
from benchmarks import models
from benchmarks.real_models import alone, print_rows
from tvmflow import evaluation

# The general build's own bucket is the suite's.
OTHER_SIZES = {"minilm": (9, 37, 127, 301), "hifigan": (7, 37, 63, 301)}
LIMIT = 2.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(OTHER_SIZES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.5, help="to time each build for (default: %(default)s)")
    options = parser.parse_args()
    header = ["Model", "Length", "Bucket, ms", "General, ms", "ONNX Runtime, ms", "General / bucket"]
    print_rows([header, ["---"] * len(header)])
    worst = max(alone(compare, name, options.threads, options.seconds) for name in options.names)
    raise SystemExit(f"the general build takes more than {LIMIT:g} times a bucket's time" if worst > LIMIT else 0)


def compare(name: str, threads: int, seconds: float) -> float:
    model, started = models.get(name, Path("build/bench/models")), time.monotonic()
    general = tvmflow.compile(model.path, threads=threads, general=True, **model.options)
    built = time.monotonic() - started
    buckets = tvmflow.compile(model.path, threads=threads, **_at_sizes(model.options, OTHER_SIZES[name]))
    ratios = []
    for bucket, size in enumerate(OTHER_SIZES[name]):
        timed = evaluation.benchmark(buckets, rivals={"general": general}, bucket=bucket, seconds=seconds)
        ratios.append(timed.speedup("general"))
        times = [f"{timed.timings[key].p50_ms:.1f}" for key in ("tvmflow", "general", "onnxruntime")]
        print_rows([[name, str(size), *times, f"{ratios[-1]:.2f}"]])
    print(f"{name}: compiled in {built:.0f} s, {general.manifest.weights_bytes / 1e6:.0f} MB of weights", flush=True)
    return max(ratios)


def _at_sizes(options: dict[str, Any], sizes: tuple[int, ...]) -> dict[str, Any]:
    """With these sizes for the last dimension."""
    if "dims" in options:
        return options | {"dims": options["dims"] | {list(options["dims"])[-1]: sizes}}
    ((name, [shape]),) = options["shapes"].items()
    return options | {"shapes": {name: [(*shape[:-1], size) for size in sizes]}}


if __name__ == "__main__":
    main()
