"""The tuner's benchmarks. Each prints its result and saves it as WORK/tuner-NAME.json.

python -m benchmarks.tuner search --model hifigan         # trials a minute, and whether the budget is kept
python -m benchmarks.tuner convergence --model resnet50   # no search, 120 s and 20 minutes, side by side
python -m benchmarks.tuner compile --model resnet50       # a compile from stored records
python -m benchmarks.tuner stock DIR                      # against what benchmarks.stock_search left in DIR
python -m benchmarks.tuner noise                          # timings alone, mapped, and beside another search
python -m benchmarks.tuner records                        # pick-best and a look-up among a million records
python -m benchmarks.tuner strategies                     # latency against search time

The first three share one search with each other and with benchmarks.suite: it runs only if WORK lacks it.
"""

import argparse
import json
from importlib import import_module
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="name", required=True)

    def command(name: str, module: str, **defaults: object) -> argparse.ArgumentParser:
        sub = commands.add_parser(name)
        sub.set_defaults(module=module)
        for option, default in {"work": Path("build/bench"), **defaults}.items():
            sub.add_argument(f"--{option}", type=type(default), default=default, help="default: %(default)s")
        return sub

    command("search", "whole_models", model="hifigan", threads=1, budget="120s")
    command("convergence", "whole_models", model="hifigan", threads=1, budget="120s", total="20m", seconds=5.0)
    command("compile", "whole_models", model="resnet50", threads=1, budget="120s")
    command("stock", "against_stock", budget="20s", seconds=1.0).add_argument("databases", type=Path)
    command("noise", "noise", model="hifigan", threads=1, tasks=4, trials=13)
    command("records", "many_records", count=1_000_000)
    command("strategies", "replay", models="hifigan,resnet50", threads=1, tasks=2, trials=21, seeds=2)
    options = vars(parser.parse_args())
    name, module = options.pop("name"), options.pop("module")
    work = options["work"] = options["work"].resolve()
    work.mkdir(parents=True, exist_ok=True)
    result = getattr(import_module(f"benchmarks.tuning.{module}"), f"measure_{name}")(**options)
    text = json.dumps({"options": options, **result}, indent=1, default=str)
    label = f"{name}-{options['model']}-{options['threads']}" if "model" in options else name
    (work / f"tuner-{label}.json").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
