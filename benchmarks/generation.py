"""SmolLM2 generates 64 tokens after a prompt of 64, in float32 and with 4-bit weights, beside ONNX Runtime.

python -m benchmarks.generation --torch /path/to/python --llama /path/to/llama.cpp/bin
python -m benchmarks.generation smollm_q4 --reuse --profile

ONNX Runtime keeps its cache in OrtValues. The share of the bandwidth counts the weights and the cache that a token
reads, against a kernel that does nothing but read. llama.cpp runs a GGUF file that is made from the same weights.
"""

import argparse
import json
import logging
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer

import tvmflow
from benchmarks import llama_cpp, shipped_models
from benchmarks.real_models import add_shared_options, alone, compile_as_user, print_rows
from tvmflow import evaluation
from tvmflow.compiler.frontend.step_inputs import known_values
from tvmflow.compiler.planning.phases import PROMPT, REPLY
from tvmflow.evaluation.generation import generation, reply
from tvmflow.evaluation.peaks import measure_peaks
from tvmflow.evaluation.timing import OURS
from tvmflow.support import isolation
from tvmflow_runtime.general import calls_of
from tvmflow_runtime.manifest import GRAPH

TARGETS = {"smollm": 1.1, "smollm_q4": 1.3}
LENGTHS = (128, 256, 512, 1024, 2048)
# A token's time may grow by this much more than the bytes that it reads: timings are noisy.
NOISE = 1.1
TEXT = (
    "The lighthouse keeper had lived on the island for thirty years. Every evening he climbed the two hundred steps, "
    "wound the clockwork, polished the great lens and wrote the weather into his book. One stormy night in November, "
    "when the waves were breaking over the rocks and the wind was tearing at the door, he saw a small boat drifting "
    "toward the reef, and he knew at once that he would have to go out to it. "
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(TARGETS), help="default: %(default)s")
    parser.add_argument("--torch", default=sys.executable, help="the Python that exports from PyTorch")
    parser.add_argument("--llama", type=Path, help="the folder of llama-bench and llama-quantize")
    parser.add_argument("--reuse", action="store_true", help="time the bundles of an earlier run, where there are any")
    parser.add_argument("--profile", action="store_true", help="print a token's kernels too")
    add_shared_options(parser)
    parser.set_defaults(work=Path("build/bench/generation"), threads=2, seconds=8.0)
    options = parser.parse_args()
    if unknown := set(options.names) - set(TARGETS):
        parser.error(f"unknown model {unknown.pop()!r}")

    source, _ = shipped_models.get("smollm", options.models, options.torch)
    results = []
    for name in options.names:
        if not (options.reuse and (options.work / name / "manifest.json").exists()):
            model = four_bit(source) if name == "smollm_q4" else source
            compile_as_user(model, ["--threads", str(options.threads)], options.work / name)
        results.append(alone(report, name, source, options))
    sys.exit(not all(results))


def four_bit(source: Path) -> Path:
    """As published q4 files are made. ONNX Runtime's quantiser needs the package onnx-ir."""
    if not (path := source.with_name("q4.onnx")).exists():
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
        quantizer = MatMulNBitsQuantizer(str(source), block_size=32, is_symmetric=True, accuracy_level=4)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))
    return path


def report(name: str, source: Path, options: argparse.Namespace) -> bool:
    """Whether the model meets its targets."""
    model = tvmflow.load(options.work / name, options.threads)
    ids = np.int64([Tokenizer.from_file(str(source.with_name("tokenizer.json"))).compile().encode(TEXT * 30).ids])
    isolation.start()
    hardware = replace(model.manifest.hardware, threads=model.threads)
    bandwidth = max(isolation.call(measure_peaks, hardware)[1] for _ in range(3))
    speeds = generation(model, prompt={"input_ids": ids[:, :PROMPT]}, seconds=options.seconds).speeds
    weights, per_token = bytes_read(model)
    cache = per_token * (PROMPT + REPLY // 2)

    def row(title: str, first_ms: float, rate: float, read: float, same: object = "-") -> list[str]:
        share = f"{read * rate / bandwidth:.0%}"
        return [title, f"{first_ms:.0f}", f"{rate:.1f}", f"{read / 1e6:.0f}", share, str(same)]

    read = {OURS: weights + cache, "onnxruntime": bytes_in_file(model.original()) + cache}
    rows = [row(n, s.first_token_ms, s.tokens_per_second, read[n], s.same_tokens) for n, s in speeds.items()]
    if options.llama and name == "smollm_q4":
        for timed in llama_cpp.timings(source, options.llama, options.work, options.threads):
            rows.append(row(timed.title, timed.first_token_ms, timed.tokens_per_second, timed.weight_bytes + cache / 2))
    print(f"\n{name} at {model.threads} threads; memory gives {bandwidth / 1e9:.1f} GB/s\n")
    header = ["Runtime", "First token, ms", "Tokens a second", "MB a token", "Of the bandwidth", "Same tokens"]
    print_rows([header, ["---"] * len(header), *rows])

    ours, theirs = speeds[OURS], speeds["onnxruntime"]
    speedup = ours.tokens_per_second / theirs.tokens_per_second
    whole = [speed.first_token_ms / 1e3 + REPLY / speed.tokens_per_second for speed in (ours, theirs)]
    # With 4 bits, inputs are rounded to 8, and two right runtimes part ways at a near tie.
    is_met = speedup >= TARGETS[name] and (name != "smollm" or theirs.same_tokens == REPLY)
    target = f"target {TARGETS[name]}x" + " MISSED" * (not is_met)
    print(f"\n{speedup:.2f}x, and {whole[1] / whole[0]:.2f}x with the prompt; {target}\n")

    times = token_seconds(model, ids)
    reads = [weights + per_token * length for length in LENGTHS]
    growths = [seconds / times[0] / (read / reads[0]) for seconds, read in zip(times, reads, strict=True)]
    rows = [
        [
            str(length),
            f"{seconds * 1000.0:.2f}",
            f"{read / 1000000.0:.0f}",
            f"{read / seconds / bandwidth:.0%}",
            f"{growth:.2f}" + " MISSED" * (growth > NOISE),
        ]
        for length, seconds, read, growth in zip(LENGTHS, times, reads, growths, strict=True)
    ]
    header = [
        "Tokens in the cache",
        "A token, ms",
        "MB a token",
        "Of the bandwidth",
        "Growth of time over that of bytes",
    ]
    print_rows([header, ["---"] * len(header), *rows])
    if options.profile:
        stream = model.stream()
        stream.run({"input_ids": ids[:, :PROMPT]})
        feed = {"input_ids": ids[:, :1]} | known_values(model.manifest, (1, 1), PROMPT, PROMPT) | stream.state()
        print(evaluation.profile(model, inputs=feed), file=sys.stderr)
    return is_met and max(growths) <= NOISE


def bytes_read(model: tvmflow.Model) -> tuple[int, int]:
    """The weights of the dense layers, and what each token adds to the cache."""
    graph = json.loads((model.folder / GRAPH).read_text())
    sizes = {p["offset"]: p["size"] * np.dtype(p["dtype"]).itemsize for p in graph["parameters"].values()}
    dense = (call for call in calls_of(graph["general"]["steps"]) if graph["kernels"][call["kernel"]]["op"] == "dense")
    offsets = {argument["offset"] for call in dense for argument in call["arguments"] if "offset" in argument}
    stream = model.stream()
    stream.run({"input_ids": np.int64([[0]])})
    return sum(sizes[offset] for offset in offsets), sum(array.nbytes for array in stream.state().values())


def bytes_in_file(path: Path) -> int:
    """Its weights, but for tables that are only looked up in."""
    graph = onnx.load(path).graph
    read_whole = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(len(tensor.raw_data) for tensor in graph.initializer if tensor.name in read_whole)


def token_seconds(model: tvmflow.Model, ids: np.ndarray, turns: int = 20, count: int = 4) -> list[float]:
    """The median at each length. The streams take turns, so that a drift of the machine favours none."""
    streams, times = [model.stream() for _ in LENGTHS], [[] for _ in LENGTHS]
    for stream, length in zip(streams, LENGTHS, strict=True):
        filled = length - turns * (count + 1) // 2
        for start in range(0, filled, 256):
            stream.run({"input_ids": ids[:, start : min(start + 256, filled)]})
    for _ in range(turns):
        for stream, own in zip(streams, times, strict=True):
            own += reply(model, lambda stream=stream: stream.run, {"input_ids": ids[:, :1]}, count).seconds[1:]
    return list(map(statistics.median, times))


if __name__ == "__main__":
    main()
