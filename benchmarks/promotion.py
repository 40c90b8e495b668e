"""Rebuilds one model again and again through the whole flow, and counts how many rebuilds are promoted.

    python -m benchmarks.promotion --model hifigan --rebuilds 20

Two builds come first as a control: one with stock kernels, and then the usual one, which has to beat it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import models

_JOB_KEYS = {"shapes": "shape", "dims": "dim", "input_names": "input_name", "output_names": "output_name"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="hifigan", help=f"an ONNX file, or one of {', '.join(models.NAMES)}")
    parser.add_argument("--rebuilds", type=int, default=20)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--margin", type=float, default=0.02, help="0 leaves only the guard against noise")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        work, file = Path(name), Path(arguments.model).absolute()
        source = models.BenchmarkModel(file) if file.is_file() else models.get(arguments.model, work)
        job = {"model": str(source.path), "name": "rebuilt", "trials": 0, "threads": arguments.threads}
        job |= {"promotion_margin": arguments.margin} | {_JOB_KEYS[key]: v for key, v in source.options.items()}
        (work / "jobs.json").write_text(json.dumps([job | {"kernels": "stock"}] + [job] * (1 + arguments.rebuilds)))
        elsewhere = ("TVMFLOW_STORE", "TVMFLOW_DASK_ADDRESS", "MLFLOW_TRACKING_URI", "PREFECT_API_URL")
        printed = subprocess.run(
            [sys.executable, "-m", "tvmflow", "optimize", "--job", work / "jobs.json", "--json"],
            env=os.environ | dict.fromkeys(elsewhere, "") | {"TVMFLOW_HOME": str(work / "home")},
            stdout=subprocess.PIPE,
            check=True,
        ).stdout

    _, control, *rebuilds = (summary["promotion"] for summary in json.loads(printed))
    for decision in (control, *rebuilds):
        print(f"version {decision['version']:3}  {decision['cause']:11} {decision['reason']}")
    timed = [decision["speedup"]["median"] for decision in rebuilds if decision["speedup"]]
    promoted, regressions = (sum(decision[key] for decision in rebuilds) for key in ("promoted", "regression"))
    print(f"control: {'promoted' if control['promoted'] else 'NOT promoted'} over the stock build")
    print(f"{len(rebuilds)} identical rebuilds: {len(timed)} timed, {promoted} promoted, {regressions} regressions")
    print(f"their speed beside the champion: {min(timed):.3f} to {max(timed):.3f}")
    sys.exit(promoted > 0 or len(timed) < len(rebuilds) or not control["promoted"])


if __name__ == "__main__":
    main()
