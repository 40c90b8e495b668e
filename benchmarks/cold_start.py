"""A new process that imports tvmflow, loads a bundle and runs it once. Fails past 3 s, or if it maps TVM's compiler.

python -m benchmarks.cold_start [--model hifigan] [--threads 1] [--repeat 5]

The bundle's files are in the page cache.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tvmflow
from benchmarks import models

_LIMIT_SECONDS = 3.0
_CHILD = """
import json, sys, time
start = time.perf_counter()
import tvmflow
model = tvmflow.load(sys.argv[1])
loaded = time.perf_counter()
inputs = model.samples()[0].inputs
ready = time.perf_counter()
model.run(inputs)
times = {"import and load": loaded - start, "first inference": time.perf_counter() - ready}
print(json.dumps([times, "libtvm_compiler" in open("/proc/self/maps").read()]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="hifigan")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--work", type=Path, default=Path("build/bench"))
    options = parser.parse_args()
    model = models.get(options.model, options.work / "models")
    bundle = tvmflow.compile(model.path, **model.options, threads=options.threads)
    runs, mapped = [], False
    for _ in range(options.repeat):
        start = time.perf_counter()
        child = subprocess.run([sys.executable, "-c", _CHILD, bundle.folder], check=True, stdout=subprocess.PIPE)
        times, compiler = json.loads(child.stdout)
        runs.append(times | {"whole process": time.perf_counter() - start})
        mapped |= compiler
    medians = {part: statistics.median(run[part] for run in runs) for part in runs[0]}
    for part, seconds in medians.items():
        print(f"{part}: {seconds:.3f} s (slowest {max(run[part] for run in runs):.3f} s)")
    print(f"compiler library mapped: {'yes' if mapped else 'no'}")
    sys.exit(mapped or medians["import and load"] + medians["first inference"] > _LIMIT_SECONDS)


if __name__ == "__main__":
    main()
