"""What `tvmflow bench` holds a bundle against: peers, another bundle, and limits."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import TypeAdapter, ValidationError
from rich.console import Console

from tvmflow.ops.report import words
from tvmflow.support.errors import InputError
from tvmflow.tuning.options import Duration

if TYPE_CHECKING:
    from tvmflow.ops.gate import Gate
    from tvmflow.ops.head_to_head import HeadToHead


def _latency(text: str) -> float:
    """With a unit, since a limit of 20 that is taken for seconds would pass every build."""
    try:
        if text.strip()[-1:].isalpha() and (seconds := TypeAdapter(Duration).validate_python(text)) > 0:
            return float(seconds)
    except ValidationError:
        pass
    raise typer.BadParameter(f"{text!r} is not a time with its unit, such as 20ms or 0.5s")


def _factor(text: str) -> float:
    if re.fullmatch(r"[0-9]*\.?[0-9]+x?", text.strip()) and 0 < (factor := float(text.strip(" x"))) < math.inf:
        return factor
    raise typer.BadParameter(f"{text!r} is not a factor above 0, such as 1.2")


Against = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OTHER",
        help="onnxruntime (the default), openvino, both with a comma, or none. Or another bundle, whose outputs are "
        "compared too. Repeatable.",
    ),
]
MaxLatency = Annotated[
    float | None,
    typer.Option(metavar="TIME", parser=_latency, help="Exit with status 4 if a bucket's median is over this: 20ms."),
]
MinSpeedup = Annotated[
    float | None,
    typer.Option(metavar="N", parser=_factor, help="Exit with status 4 unless each bucket is N times as fast."),
]


def contestants(against: list[str]) -> tuple[list[str], str | None]:
    """The peers, and the other bundle if there is one. A folder with a peer's name is written ./NAME."""
    from tvmflow.evaluation import PEERS, check_peers

    peers, bundles = [], []
    for given in dict.fromkeys(against):
        names = [name for name in given.lower().replace(",", " ").split() if name != "none"]
        if set(names) - PEERS.keys() and ("/" in given or Path(given).is_dir()):
            bundles.append(given)
        else:
            peers += names
    if len(bundles) > 1:
        raise InputError("--against takes one other bundle")
    check_peers(peers)
    return list(dict.fromkeys(peers)), next(iter(bundles), None)


def print_outcome(console: Console, rival: "HeadToHead | None", gate: "Gate | None") -> None:
    from tvmflow.ops.report.terminal import print_table, table

    if rival:
        threads = f"{words.count(rival.threads, 'thread')} against {rival.other_threads}"
        console.print(f"\nagainst {rival.other}, on {threads}", style="bold", soft_wrap=True)
        rows = [
            [words.shapes(heat.shapes)]
            + [words.duration(ms / 1e3) for ms in (heat.latency_ms, heat.other_latency_ms)]
            + [f"{heat.speedup.median:.3f}x", f"{heat.speedup.low:.3f} to {heat.speedup.high:.3f}"]
            for heat in rival.races
        ]
        print_table(console, table(["inputs~", "this>", "other>", "speedup>", "within noise>"], rows))
        console.print(str(rival.difference or "the two have no output in common"), soft_wrap=True)
    for check in gate.checks if gate else ():
        console.print(f"{'met' if check.passed else 'missed'}: {check.reason}", soft_wrap=True)
