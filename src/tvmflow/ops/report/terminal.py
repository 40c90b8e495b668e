"""Settings, timings and verdicts, printed once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tvmflow.evaluation import Benchmark
from tvmflow.evaluation.timing import OURS
from tvmflow.ops.report import words
from tvmflow.ops.report.summary import PEER_NAMES, Summary, peer_failures, speedup

if TYPE_CHECKING:
    from tvmflow.evaluation.generation import Generation

_SHOWN_INPUTS = 3


def table(columns: Iterable[str], rows: Iterable[Iterable[object]], style: str = "") -> Table:
    """A column whose title ends in `>` is set flush right; only one that ends in `~` gives way on a narrow screen."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", collapse_padding=True, style=style)
    for title in columns:
        justify = "right" if title.endswith(">") else "left"
        result.add_column(title.rstrip(">~"), justify=justify, no_wrap=not title.endswith("~"), overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    return result


def print_table(console: Console, content: Table) -> None:
    """Rows stay whole in a pipe, for grep."""
    width = console.width
    console.width = width if console.is_terminal else 1000
    console.print(content)
    console.width = width


def print_rows(console: Console, rows: Mapping[str, str]) -> None:
    """Values are never wrapped, so that paths can be copied."""
    width = max(map(len, rows))
    for label, value in rows.items():
        for line in value.splitlines():
            console.print(Text.assemble((f"  {label:<{width}}  ", "dim"), line), soft_wrap=True)
            label = ""


def print_benchmarks(console: Console, name: str, benchmarks: Sequence[Benchmark]) -> None:
    for benchmark in benchmarks:
        if len(benchmarks) > 1:
            console.print(f" {words.shapes(benchmark.shapes)}", style="dim")
        rows = [
            [PEER_NAMES.get(runtime, runtime)]
            + [words.duration(ms / 1e3) for ms in (t.p50_ms, t.p90_ms, t.p99_ms, t.mean_ms, t.std_ms)]
            + [t.runs]
            for runtime, t in benchmark.timings.items()
        ]
        title = words.count(benchmark.threads, "thread")
        print_table(console, table([title, "p50>", "p90>", "p99>", "mean>", "std>", "runs>"], rows))
        console.print()
    for peer, title in PEER_NAMES.items():
        if ratio := speedup(benchmarks, peer):
            style = "bold green" if ratio >= 1.05 else "bold yellow"
            console.print(Text.assemble(f"{name} is ", (words.comparison(ratio, title), style)), soft_wrap=True)
        elif reason := peer_failures(benchmarks).get(peer):
            console.print(f"{title} cannot run {name}, so there is no comparison: {reason}", soft_wrap=True)


def print_sizes(console: Console, sizes: Mapping[str, Benchmark]) -> None:
    if len(sizes) < 2:
        return
    peers = [peer for peer in PEER_NAMES if any(peer in benchmark.timings for benchmark in sizes.values())]
    rows = [
        [name, words.shapes(dict(list(b.shapes.items())[:_SHOWN_INPUTS]))]
        + [words.duration(b.timings[r].p50_ms / 1e3) if r in b.timings else "failed" for r in (OURS, *peers)]
        + [f"{b.speedup(peer):.2f}x" if peer in b.timings else "-" for peer in peers]
        for name, b in sizes.items()
    ]
    columns = [f"{PEER_NAMES[peer]}>" for peer in peers] + [f"over {PEER_NAMES[peer]}>" for peer in peers]
    console.print()
    print_table(console, table(["size", "inputs~", f"{OURS}>", *columns], rows))
    console.print()


def print_generation(console: Console, generation: "Generation") -> None:
    ours = generation.speeds[OURS]
    rows = [
        [PEER_NAMES.get(runtime, runtime), words.duration(speed.first_token_ms / 1e3), f"{speed.tokens_per_second:.1f}"]
        + ([] if runtime == OURS else [f"{ours.tokens_per_second / speed.tokens_per_second:.2f}x"])
        for runtime, speed in generation.speeds.items()
    ]
    title = f"{generation.reply} tokens after {generation.prompt}"
    print_table(
        console, table([title, "first token>", "tokens a second>", *[f"{OURS} over it>"] * (len(rows) > 1)], rows)
    )
    console.print()


def print_verdict(console: Console, summary: Summary) -> None:
    console.print()
    print_benchmarks(console, summary.name, summary.benchmarks)
    print_sizes(console, summary.sizes)
    rows = {
        "verified": _accuracy(summary),
        "took": f"{summary.seconds['total']:.0f} s, of which {summary.seconds['tuning']:.0f} s searching",
        "bundle": summary.bundle,
    }
    if summary.race:
        rows["race"] = str(summary.race)
    if not summary.store_uri.endswith(summary.bundle):
        rows["in the store"] = summary.store_uri
    if decision := summary.promotion:
        rows["registry"] = f"version {decision.version}, " * bool(decision.version) + decision.verdict
    rows |= {"report": summary.report or "", "MLflow run": summary.mlflow_run_url or summary.mlflow_run_id}
    print_rows(console, rows | {"Prefect run": summary.flow_run_id})
    console.print()


def _accuracy(summary: Summary) -> str:
    if summary.relative_error is None:
        return "no: `tvmflow bench` on the target does that"
    return words.accuracy(summary.accuracy) if summary.accuracy else words.error(summary.relative_error)
