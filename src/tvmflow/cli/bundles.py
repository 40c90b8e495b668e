"""`tvmflow run` and `tvmflow bench`: the commands that load a bundle."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tvmflow.cli import limits, output
from tvmflow.cli.options import Json, Verbose, with_flags
from tvmflow.ops.job import Job
from tvmflow.ops.report import words
from tvmflow.support.errors import InputError
from tvmflow.targets import TargetOptions

if TYPE_CHECKING:
    from tvmflow.evaluation import Benchmark, Profile
    from tvmflow.evaluation.audit import Audit
    from tvmflow.evaluation.generation import Generation
    from tvmflow.evaluation.peers import Inputs
    from tvmflow.evaluation.places import Place
    from tvmflow_runtime.model import Model

_DEVICE = ("rpc", "rpc_tracker", "rpc_key", "cc")
Bundle = Annotated[str, typer.Argument(metavar="BUNDLE", help="A bundle's folder, store URI or models:/NAME@champion.")]


@with_flags(_DEVICE)
def run(
    bundle: Bundle,
    inputs: Annotated[Path, typer.Option(metavar="FILE", help="An .npz file with an array for each input.")],
    outputs: Annotated[Path | None, typer.Option(metavar="FILE", help="The .npz file to write.")] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Decides the noise of random operators. Default: fresh noise.")
    ] = None,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Run a bundle once."""
    from tvmflow.api.loading import store_uri
    from tvmflow.evaluation import places
    from tvmflow.ops.report.terminal import print_table, table
    from tvmflow.store.arrays import read_npz, write_npz

    arrays = read_npz(inputs)
    results = places.on_machine(_where(flags), lambda place: place.load(store_uri(bundle)).run(arrays, seed))
    if outputs:
        write_npz(outputs, results, [inputs])
    rows = [
        [name, array.dtype, words.shape(array.shape)]
        + ([f"{float(array.min()):.4g}", f"{float(array.max()):.4g}"] if array.size else [])
        for name, array in results.items()
    ]
    print_table(output.console(), table(["output~", "type", "shape", "min>", "max>"], rows))


@with_flags(_DEVICE)
def bench(
    bundle: Bundle,
    against: limits.Against = None,
    max_latency: limits.MaxLatency = None,
    min_speedup: limits.MinSpeedup = None,
    profile: Annotated[bool, typer.Option("--profile", metavar="", help="Time each kernel too.")] = False,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An .npz file to check and time on. Default: a sample of each bucket."),
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="N", min=0.01, help="How long to time each runtime.")] = 2.0,
    as_json: Json = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Verify a bundle, then time it beside other runtimes or another bundle, and hold it to limits."""
    from tvmflow import evaluation
    from tvmflow.api.loading import locate, store_uri
    from tvmflow.evaluation import places
    from tvmflow.evaluation.audit import audit
    from tvmflow.evaluation.sizes import at_every_size, by_size
    from tvmflow.ops import gate, head_to_head
    from tvmflow.ops.report import terminal
    from tvmflow.ops.report.summary import mean_latency, peer_failures, speedup
    from tvmflow.store.arrays import read_npz
    from tvmflow_runtime.manifest import ORIGINAL, Manifest
    from tvmflow_runtime.schema import encode

    where = _where(flags)
    peers, other = limits.contestants(against or ([] if where.is_remote else ["onnxruntime"]))
    if where.is_remote and (profile or peers):
        raise InputError("--profile and the peers need tvmflow on the device: run `tvmflow bench` there")
    arrays = read_npz(inputs) if inputs else None
    # Found once: a champion may change meanwhile.
    uri, other_uri = store_uri(bundle), other and store_uri(other)
    if other_uri:
        Manifest.read(locate(other_uri))
    # A slim bundle has no model for a peer to run.
    rivals = peers if against or ORIGINAL in Manifest.read(locate(uri)).files else []
    if min_speedup and not (rivals or other):
        raise InputError("--min-speedup needs a peer and a bundle that is not slim, or --against another bundle")

    def measure(place: "Place") -> "tuple[str, Audit, list[Benchmark], list[Profile], Generation | None]":
        model = place.load(uri)
        buckets = range(len(model.manifest.buckets)) if arrays is None else [model.bucket_of(arrays)]

        def time(given: "Inputs") -> "Benchmark":
            return place.benchmark(model, rivals, given, 0, seconds)

        checked = audit(bundle, model, arrays, place.load)
        timed = at_every_size(model, time) if arrays is None else [time(arrays)]
        return (
            model.manifest.name,
            checked,
            timed,
            [evaluation.profile(model, inputs=arrays, bucket=b, seconds=seconds) for b in buckets if profile],
            _generation(model, list(timed[0].timings), seconds) if arrays is None else None,
        )

    title, (verification, unchecked, in_pieces), benchmarks, profiles, generated = places.on_machine(where, measure)
    for peer, reason in (failures := peer_failures(benchmarks)).items():
        output.log.warning("%s cannot run this model: %s", peer, reason)
    sizes, benchmarks = by_size(benchmarks), [benchmark for benchmark in benchmarks if benchmark.is_of_a_bucket]
    rival = None
    if other and other_uri:
        rival = places.on_machine(where, lambda place: head_to_head.race(place, uri, other_uri, other, arrays))
    verdict = gate.judge(benchmarks, rivals, rival, max_latency, min_speedup)
    if as_json:
        output.print_json(
            {
                "name": title,
                "verified": bool(verification and verification.passed),
                "verified_on": verification and ("samples" if arrays is None else "inputs"),
                "unchecked": unchecked,
                "relative_error": verification and verification.relative_error,
                "goal": (verification and encode(verification.goal)) or None,
                "measured": (verification and encode(verification.measured)) or None,
                "latency_ms": {name: mean_latency(benchmarks, name) for name in ("tvmflow", *peers)},
                **{f"speedup_vs_{peer}": speedup(benchmarks, peer) for peer in peers},
                "benchmarks": [benchmark.model_dump(mode="json") for benchmark in benchmarks],
                "sizes": {name: benchmark.model_dump(mode="json") for name, benchmark in sizes.items()},
                "generation": generated and generated.model_dump(mode="json"),
                "profiles": [kernels.model_dump(mode="json") for kernels in profiles],
                "peer_failures": failures,
                "against": rival and rival.model_dump(mode="json"),
                "gate": verdict and verdict.model_dump(mode="json"),
            }
        )
    else:
        console = output.console()
        for kernels in profiles:
            console.print(f"{kernels}\n", soft_wrap=True)
        terminal.print_benchmarks(console, title, benchmarks)
        terminal.print_sizes(console, sizes)
        if generated:
            terminal.print_generation(console, generated)
        if verification is None:
            console.print(f"nothing was checked on the given inputs: {unchecked}", soft_wrap=True)
        else:
            checked = words.count(verification.samples, "sample") if arrays is None else "the given inputs"
            outcome = "verified" if verification.passed else "the goal is missed"
            console.print(f"{outcome} on {checked}{', also in pieces' * in_pieces}, {words.verified(verification)}")
        limits.print_outcome(console, rival, verdict)
    if verdict:
        verdict.enforce()


def _generation(model: "Model", against: list[str], seconds: float) -> "Generation | None":
    from tvmflow.evaluation.generation import generation

    if not (model.manifest.decoder and model.has_streams):
        return None
    try:
        return generation(model, against, seconds=seconds)
    except InputError as error:  # it may take fewer tokens
        output.log.warning("no reply was timed: %s", error)
        return None


def _where(flags: dict[str, Any]) -> TargetOptions:
    """Parsed as a job's keys are, for the same messages."""
    return Job.parse({"model": "bundle", **flags}).where
