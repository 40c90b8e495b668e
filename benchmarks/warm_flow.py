"""How long a whole `tvmflow optimize --trials 0` of a tiny model takes while `tvmflow up` runs.

python -m benchmarks.warm_flow [--runs 5]
"""

import argparse
import json
import statistics
import subprocess
import time

from benchmarks import team

GOAL_SECONDS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="timed runs, after one that warms up")
    runs, seconds = parser.parse_args().runs, []
    with team.running() as servers:
        for run in range(runs + 1):
            started = time.perf_counter()
            done = subprocess.run(
                [*team.TVMFLOW, "optimize", servers.model, "--trials=0", "--json"], capture_output=True, text=True
            )
            seconds.append(time.perf_counter() - started)
            if done.returncode or not json.loads(done.stdout)["verified"]:
                raise SystemExit(done.stderr)
            print(f"{f'run {run}' if run else 'warm-up'}: {seconds[-1]:.1f} s", flush=True)
    print(*(line for line in done.stderr.splitlines() if line.startswith("\N{CHECK MARK}")), sep="\n")
    warm = seconds[1:]
    print(
        f"from start to exit: median {statistics.median(warm):.1f} s, slowest {max(warm):.1f} s; goal {GOAL_SECONDS} s"
    )
    raise SystemExit(max(warm) > GOAL_SECONDS)


if __name__ == "__main__":
    main()
