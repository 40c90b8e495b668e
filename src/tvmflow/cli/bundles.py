"""`tvmflow run` and `tvmflow bench`: the commands that load a bundle."""

from pathlib import Path
from typing import Annotated

import typer

from tvmflow.cli import output
from tvmflow.cli.options import Json, Verbose
from tvmflow.report import words

Bundle = Annotated[str, typer.Argument(metavar="BUNDLE", help="A bundle's folder or store URI.")]


def run(
    bundle: Bundle,
    inputs: Annotated[Path, typer.Option(metavar="FILE", help="An .npz file with an array for each input.")],
    outputs: Annotated[Path | None, typer.Option(metavar="FILE", help="The .npz file to write.")] = None,
    verbose: Verbose = False,
) -> None:
    """Run a bundle once."""
    from tvmflow.arrays import read_npz, write_npz
    from tvmflow.bundle import load
    from tvmflow.report.terminal import print_table, table

    arrays = read_npz(inputs)
    results = load(bundle).run(arrays)
    if outputs:
        write_npz(outputs, results)
    rows = [
        [name, array.dtype, words.shape(array.shape)]
        + ([f"{float(array.min()):.4g}", f"{float(array.max()):.4g}"] if array.size else [])
        for name, array in results.items()
    ]
    print_table(output.console(), table(["output~", "type", "shape", "min>", "max>"], rows))


def bench(
    bundle: Bundle,
    against: Annotated[
        str, typer.Option(metavar="LIST", help="The peers: onnxruntime, openvino, both with a comma, or none.")
    ] = "onnxruntime",
    profile: Annotated[bool, typer.Option("--profile", metavar="", help="Time each kernel too.")] = False,
    inputs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An .npz file to time on. Default: a sample of each bucket.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="N", min=0.01, help="How long to time each runtime.")] = 2.0,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Time a bundle beside other runtimes, interleaved and at equal threads."""
    from tvmflow import evaluation
    from tvmflow.arrays import read_npz
    from tvmflow.bundle import load
    from tvmflow.report import terminal
    from tvmflow.report.summary import mean_latency, speedup

    peers = [name for name in dict.fromkeys(against.lower().replace(",", " ").split()) if name != "none"]
    evaluation.check_peers(peers)
    arrays = read_npz(inputs) if inputs else None
    model = load(bundle)
    buckets = range(len(model.manifest.buckets)) if arrays is None else [model.bucket_of(arrays)]
    benchmarks = [evaluation.benchmark(model, peers, inputs=arrays, bucket=b, seconds=seconds) for b in buckets]
    profiles = [evaluation.profile(model, inputs=arrays, bucket=b, seconds=seconds) for b in buckets if profile]
    for peer, reason in benchmarks[0].skipped.items():
        output.log.warning("%s cannot run this model: %s", peer, reason)
    if as_json:
        output.print_json(
            {
                "name": model.manifest.name,
                "latency_ms": {name: mean_latency(benchmarks, name) for name in ("tvmflow", *peers)},
                **{f"speedup_vs_{peer}": speedup(benchmarks, peer) for peer in peers},
                "benchmarks": [benchmark.model_dump(mode="json") for benchmark in benchmarks],
                "profiles": [kernels.model_dump(mode="json") for kernels in profiles],
            }
        )
        return
    console = output.console()
    for kernels in profiles:
        console.print(f"{kernels}\n", soft_wrap=True)
    terminal.print_benchmarks(console, model.manifest.name, benchmarks)
