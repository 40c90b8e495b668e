"""Fewer bits: searched builds and quantised files beside the peers, and beside ONNX Runtime's own quantisation.

python -m benchmarks.accuracy                     # all of them
python -m benchmarks.accuracy minilm --budget 60

Speed and accuracy are measured on inputs that neither the search nor ONNX Runtime's calibration saw.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
import onnx
from matplotlib.cbook import get_sample_data
from onnxruntime import quantization
from PIL import Image
from sklearn.datasets import load_sample_images

import tvmflow
from benchmarks import models, real_weights
from benchmarks.real_models import add_shared_options, alone, print_rows
from tvmflow.compiler import frontend
from tvmflow.compiler.frontend.cut import cut
from tvmflow.compiler.frontend.reference import Tensors, reference_outputs
from tvmflow.evaluation import peers, timing
from tvmflow.ops.accuracy.choice import counted
from tvmflow.ops.report import words
from tvmflow_runtime import accuracy

GIVEN, UNSEEN = 16, 8
MINILM = "hf://Xenova/all-MiniLM-L6-v2"
TOKENS, FRAMES = 128, 64


def resnet50(cache: Path) -> tuple[onnx.ModelProto, list[Tensors]]:
    """Crops of scikit-learn's two photographs and of matplotlib's one."""
    config = json.loads(frontend.fetch(f"{real_weights.REPOSITORY}/config.json").read_text())
    weights = real_weights.read_safetensors(frontend.fetch(f"{real_weights.REPOSITORY}/model.safetensors"))
    photos = [*map(Image.fromarray, load_sample_images().images), Image.open(get_sample_data("grace_hopper.jpg"))]
    random, feeds = np.random.default_rng(0), []
    for number in range(GIVEN + UNSEEN):
        photo, side = photos[number % len(photos)], random.integers(200, 400)
        left, top = (random.integers(0, extent - side) for extent in photo.size)
        pixels = np.asarray(photo.crop((left, top, left + side, top + side)).resize((224, 224))) / 255
        image = ((pixels - real_weights.MEAN) / real_weights.DEVIATION).transpose(2, 0, 1)[None]
        feeds.append({"image": image.astype(np.float32, order="C")})
    return real_weights.resnet(weights, config["depths"]), feeds


def minilm(cache: Path) -> tuple[onnx.ModelProto, list[Tensors]]:
    """Passages of Python's manual, in the words that the vocabulary has whole."""
    vocabulary = json.loads(frontend.fetch(f"{MINILM}/tokenizer.json").read_text())["model"]["vocab"]
    passages = [[vocabulary[w] for w in re.findall(r"\w+|[.,]", t.lower()) if w in vocabulary] for t in topics.values()]
    rows = dict.fromkeys((vocabulary["[CLS]"], *p[: TOKENS - 2], vocabulary["[SEP]"]) for p in passages)
    ids = [np.array([row]) for row in rows if len(row) == TOKENS][: GIVEN + UNSEEN]
    feeds = [{"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": 0 * row} for row in ids]
    return onnx.load(models.get("minilm", cache).path), feeds


def vocoder(cache: Path) -> tuple[onnx.ModelProto, list[Tensors]]:
    """What the rest of Piper hands its vocoder, for random phonemes."""
    source = models.get("hifigan", cache)
    (latent,), audio = source.options["input_names"], source.options["output_names"]
    random, texts = np.random.default_rng(0), []
    for _ in range(GIVEN + UNSEEN):
        ids = np.zeros((1, 81), np.int64)
        ids[0, 1::2] = random.integers(14, 39, 40)
        texts.append({"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], np.float32)})
    latents, _ = reference_outputs(cut(onnx.load(source.path), [], [latent]), texts)
    feeds = [{latent: np.ascontiguousarray(found[latent][..., :FRAMES])} for found in latents]
    return cut(onnx.load(source.path), [latent], audio), feeds


def static(source: Path, target: Path, feeds: list[Tensors]) -> None:
    """ONNX Runtime's advice for convolutions: QDQ, per channel, and 7-bit weights where there is no VNNI."""

    class Reader(quantization.CalibrationDataReader):
        rest = iter(feeds)

        def get_next(self) -> Tensors | None:
            return next(self.rest, None)

    folded = target.with_suffix(".folded.onnx")
    quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        folded, target, Reader(), per_channel=True, reduce_range=True, activation_type=unsigned
    )


def dynamic(source: Path, target: Path, feeds: list[Tensors]) -> None:
    """Its advice for transformers."""
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


class Work(NamedTuple):
    make: Callable[[Path], tuple[onnx.ModelProto, list[Tensors]]]
    quantise: Callable[[Path, Path, list[Tensors]], None]
    # Without one, the quantised file is built as it is.
    goal: str | None
    floor: float


WORK = {
    "resnet50_int8": Work(resnet50, static, None, 1.15),
    "minilm_int8": Work(minilm, dynamic, None, 1.15),
    "resnet50": Work(resnet50, static, "snr=25", 2.2),
    "minilm": Work(minilm, dynamic, "snr=25", 2.0),
    "vocoder": Work(vocoder, static, "snr=40", 3.5),
}


def prepare(name: str, cache: Path, folder: Path) -> list[Tensors]:
    """Writes the float file, the quantised one and the given samples. Gives the unseen ones."""
    model, feeds = WORK[name].make(cache)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "float.onnx")
    for number, feed in enumerate(feeds[:GIVEN]):
        np.savez(folder / f"data/{number:02}.npz", **feed)
    WORK[name].quantise(folder / "float.onnx", folder / "quantised.onnx", feeds[:GIVEN])
    return feeds[GIVEN:]


def measure(name: str, folder: Path, unseen: list[Tensors], seconds: float) -> list[str]:
    work, model = WORK[name], tvmflow.load(folder / "bundle")
    quantised, installed = folder / "quantised.onnx", list(filter(importlib.util.find_spec, peers.PEERS))
    source = folder / "float.onnx" if work.goal else quantised
    contestants = {peer: peers.PEERS[peer](source, unseen[0], model.threads) for peer in installed}
    contestants |= {"ours": partial(model.run, unseen[0])}
    contestants |= {"quantised": peers.onnxruntime(quantised, unseen[0], model.threads)} if work.goal else {}
    ms = {key: timed.p50_ms for key, timed in timing.interleave(contestants, seconds).items()}
    best = min(installed, key=ms.__getitem__)

    expected, _ = reference_outputs(onnx.load(folder / "float.onnx"), unseen)
    ours = accuracy.measure([model.run(feed) for feed in unseen], expected)["snr"]
    answers = (peers.onnxruntime(quantised, feed, model.threads)() for feed in unseen)
    theirs = accuracy.measure([dict(zip(expected[0], answer, strict=True)) for answer in answers], expected)["snr"]
    record = model.manifest.accuracy
    return [
        work.goal or "as it is",
        f"{ms[best]:.1f} ({best})",
        f"{ms['ours']:.1f}",
        f"{ms[best] / ms['ours']:.2f}x",
        f"{work.floor}x",
        f"{ours:.1f}",
        f"{ms[best] / ms.get('quantised', ms['onnxruntime']):.2f}x",
        f"{theirs:.1f}",
        words.formats(counted(record.formats)) if record else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(WORK), help="default: %(default)s")
    parser.add_argument("--budget", default="120s", help="of each search (default: %(default)s)")
    parser.add_argument("--reuse", action="store_true", help="time the bundles of an earlier run, where there are any")
    add_shared_options(parser)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORK]:
        parser.error(f"{unknown[0]} is not one of {', '.join(WORK)}")

    header = ["Model", "Goal", "Faster peer, ms", "tvmflow, ms", "Speed-up", "Floor", "SNR, dB"]
    header += ["ONNX Runtime quantised", "Its SNR, dB", "Formats"]
    print_rows([header, ["---"] * len(header)])
    for name in options.names:
        folder, goal = options.work / f"accuracy-{name}", WORK[name].goal
        unseen = alone(prepare, name, options.models, folder)
        command = [sys.executable, "-m", "tvmflow", "optimize", folder / ("float.onnx" if goal else "quantised.onnx")]
        command += ["--accuracy", goal, "--data", folder / "data"] if goal else ["--sample", folder / "data/00.npz"]
        command += ["--name", f"accuracy-{name}", "--threads", str(options.threads), "--budget", options.budget]
        if not (options.reuse and (folder / "bundle").exists()):
            subprocess.run([*command, "--no-general", "--out", folder / "bundle"], check=True, stdout=sys.stderr)
        print_rows([[name, *alone(measure, name, folder, unseen, options.seconds)]])


if __name__ == "__main__":
    main()
