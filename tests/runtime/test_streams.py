"""Streams against ONNX Runtime, which is handed its own state; and the manual's programs."""

import json
import os
import re
import subprocess
import sys
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import tvmflow
from benchmarks import shipped_models
from tests import CHECKOUT, decoders
from tests.decoders import Reference, tokens
from tests.models import normal, parse
from tvmflow import InputError
from tvmflow.cli.app import run
from tvmflow_runtime import verification
from tvmflow_runtime.general import calls_of

DOCS = (CHECKOUT / "docs/reference/streams.md").read_text()
WORDS = ["<|im_end|>", "?", *(f"w{number}" for number in range(decoders.VOCABULARY - 2))]
OPTIMUM, GROUPED = decoders.decoder("optimum"), decoders.decoder("grouped")
# Silero's ports. The level of the sound decays in its state.
DETECTOR = parse(
    """detector(float[b, n] input, float[2, m, 3] state, int64 sr) => (float[b, 1] output, float[2, b, 3] stateN) {
        power = ReduceL2(input, last)
        kept = Mul(state, decay)
        stateN = Add(kept, power)
        levels = ReduceMax<keepdims = 0>(stateN, first)
        level = ReduceMax(levels, last)
        output = Tanh(level)
    }""",
    last=np.int64([-1]),
    first=np.int64([0]),
    decay=np.float32([0.1, 0.2, 0.4]),
)


@pytest.fixture(scope="module")
def optimum(tmp_path_factory):
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(path := tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"))
    return tvmflow.compile(OPTIMUM, threads=2, include=[path])


@pytest.fixture(scope="module")
def grouped():
    return tvmflow.compile(GROUPED, threads=2)


@pytest.fixture(scope="module")
def detector():
    sample = {"input": normal(1, 576), "state": normal(2, 1, 3), "sr": np.array(16000)}
    return tvmflow.compile(DETECTOR, sample=sample, state="stateN=state", threads=1)


@pytest.fixture(params=["optimum", pytest.param("grouped", marks=pytest.mark.slow)])
def pair(request):
    return request.getfixturevalue(request.param), {"optimum": OPTIMUM, "grouped": GROUPED}[request.param]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5, strict=True)


def assert_follows(stream, reference, counts, batch=1):
    for seed, count in enumerate(counts):
        outputs = stream.run({"input_ids": (ids := tokens(batch, count, seed))})
        assert list(outputs) == ["logits"]
        assert_close(outputs["logits"], reference.step(ids))
    state = stream.state()
    assert list(state) == list(reference.state)
    for name, array in state.items():
        assert_close(array, reference.state[name])


def greedy(ids, count):
    reference, reply = Reference(OPTIMUM), []
    for _ in range(count):
        reply += (ids := [int(reference.step(np.int64([ids]))[0, -1].argmax())])
    return reply


def example(name, *arguments):
    path = CHECKOUT / "examples" / name
    assert path.read_text() in DOCS
    return subprocess.run([sys.executable, path, *arguments], check=True, capture_output=True, text=True).stdout


def write_wav(path, sound, rate=16000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((sound * 32767).astype("<i2").tobytes())
    return path


@pytest.mark.parametrize("batch", [1, 3])
def test_a_stream_follows_the_reference_as_its_cache_grows(pair, batch):
    model, source = pair
    assert {state.cache_axis for state in model.manifest.state} == {2}
    stream, reference = model.stream(), Reference(source, batch)
    assert_follows(stream, reference, [5, *[1] * 13, 3, 40, 1, 300, 1, 2, 1], batch)

    outputs = model.run(reference.feed)
    for state in model.manifest.state:
        assert_close(outputs[state.output], reference.state[state.input])
    stream.reset()
    assert stream.state() == {}
    assert_follows(stream, Reference(source, 2), [1, 1, 4], 2)


def test_padded_prompts_need_their_mask_once(pair):
    model, source = pair
    stream, reference = model.stream(), Reference(source, 3)
    mask = np.int64(np.arange(7) < np.array([[7], [2], [5]]))
    mask = mask[:, ::-1] if source is OPTIMUM else mask  # GroupQueryAttention is padded at the end
    logits = stream.run({"input_ids": (ids := tokens(3, 7)), "attention_mask": mask})["logits"]
    assert_close(logits[mask == 1], reference.step(ids, mask)[mask == 1])
    for seed in range(12):
        expected = reference.step(ids := tokens(3, 1, seed))
        masks = [{}, {"attention_mask": reference.mask}, {"attention_mask": np.ones_like(ids)}]
        assert_close(stream.run({"input_ids": ids} | masks[seed % 3])["logits"], expected)


def test_positions_go_on_from_those_that_were_given(optimum):
    stream, reference = optimum.stream(), Reference(OPTIMUM)
    stream.run({"input_ids": tokens(1, 3), "position_ids": np.int64([[4, 9, 20]])})
    feed = {
        "input_ids": tokens(1, 2),
        "attention_mask": np.ones((1, 5), np.int64),
        "position_ids": np.int64([[21, 22]]),
    }
    expected = reference.session.run(["logits"], feed | stream.state())[0]
    assert_close(stream.run({"input_ids": feed["input_ids"]})["logits"], expected)


def test_a_refused_step_changes_nothing(optimum):
    stream, reference, ids = optimum.stream(), Reference(OPTIMUM), tokens(1, 2)
    for started in (False, True):
        for inputs, message in [
            ({"input_ids": ids + 1000}, "input 'input_ids' holds the index"),
            ({"input_ids": ids[0]}, "needs an axis of sequences and one of tokens"),
            ({"input_ids": np.int32(ids)}, "must be int64, not int32"),
            ({"input_ids": ids, "attention_mask": np.ones((1, 99), np.int64)}, "'attention_mask' does not fit a batch"),
            ({"input_ids": ids, "position_ids": ids[:, :1]}, "'position_ids' does not fit a batch of 1 with"),
            ({"ids": ids}, "missing input 'input_ids', unknown input 'ids'; a step takes 'input_ids', and optionally"),
            ({"input_ids": ids, "past_key_values.0.key": ids}, "is state, which the stream keeps"),
            ([ids], "takes a dict"),
            *[({"input_ids": tokens(2, 1)}, "has a batch of 2, and the stream one of 1")] * started,
        ]:
            with pytest.raises(InputError, match=message):
                stream.run(inputs)
        assert_follows(stream, reference, [4, 1])


@pytest.mark.slow
def test_a_step_that_fails_after_its_kernels_gives_back_the_rows_that_it_overwrote():
    source = decoders.decoder("lengths")
    reference = Reference(source, 2)
    reference.step(tokens(2, 9)), reference.step(tokens(2, 1))
    stream, reference = tvmflow.compile(source, sample=reference.feed, threads=2).stream(), Reference(source, 2)
    assert_follows(stream, reference, [15, 1], 2)
    with pytest.raises(InputError, match="seqlens_k"):
        stream.run({"input_ids": tokens(2, 1), "seqlens_k": np.int32([3, 999])})
    assert_follows(stream, reference, [1, 3], 2)


def test_streams_are_independent_across_threads(optimum):
    def replies(seed):
        stream = optimum.stream()
        return [
            stream.run({"input_ids": tokens(1, 1 + (step == 0) * seed, seed + step)})["logits"] for step in range(40)
        ]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(replies, range(8))), list(map(replies, range(8))))

        shared = optimum.stream()
        list(pool.map(lambda seed: shared.run({"input_ids": tokens(1, 1, seed)}), range(50)))
    assert {array.shape[2] for array in shared.state().values()} == {50}


def test_a_token_takes_twelve_kernels_a_layer_on_one_packing(optimum):
    graph, reference = json.loads((optimum.folder / "graph.json").read_text()), Reference(OPTIMUM)
    reference.step(tokens(1, 20)), reference.step(tokens(1, 1))
    calls = list(calls_of(graph["general"]["steps"]))
    ran = [
        graph["kernels"][c["kernel"]]["op"] for c, t in zip(calls, optimum.time_calls(reference.feed), strict=True) if t
    ]
    attention = ["rms_norm", "dense", "elementwise", "elementwise", "copy", "copy", "attention", "dense"]
    assert ran[ran.index("rms_norm") :] == [*attention, "rms_norm", "dense", "dense", "dense"] * 2 + [
        "rms_norm",
        "dense",
    ]
    layers = [call for call in calls if graph["kernels"][call["kernel"]]["op"] == "dense"]
    packings = {(call["name"], part["offset"]) for call in layers for part in call["arguments"] if "offset" in part}
    assert len(packings) == len({call["name"] for call in layers}) < len(layers)


def test_verification_runs_a_stream(optimum, detector):
    for model in (optimum, detector):
        first, last = (sample for sample in model.samples() if sample.steps)
        assert (len(first.steps), len(last.steps)) == (1, 5)
        assert all(check.passed for check in verification.check_sample(model, last))
        other = {name: array // 2 for name, array in last.steps[3].items()}
        changed = last._replace(steps=(*last.steps[:3], other, last.steps[4]))
        assert not all(check.passed for check in verification.check_sample(model, changed))


@pytest.mark.parametrize("batch", [1, 4])
def test_other_state_starts_at_zero_and_follows_the_batch(detector, batch):
    session, stream = onnxruntime.InferenceSession(DETECTOR.SerializeToString()), detector.stream()
    state = np.zeros((2, batch, 3), np.float32)
    for seed in range(4):
        given = {"input": normal(batch, 30 + seed, seed=seed) / 20, "sr": np.array(8000)}
        expected, state = session.run(None, given | {"state": state})
        assert_close(stream.run(given)["output"], expected)
        with pytest.raises(InputError):
            stream.run(given | {"input": given["input"][0]})
    assert_close(stream.state()["state"], state)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("staten=state", "no output 'staten'; did you mean 'stateN'"),
        ("stateN=", "no input ''"),
        ("state", "write OUTPUT=INPUT"),
        ("output=state", r"cannot feed the input 'state': they are float32\[1, 1\] and float32\[2, 1, 3\]"),
        (["output=state", "stateN=state"], "more than one output"),
        (["stateN=state", "stateN=input"], "more than one input"),
    ],
)
def test_a_wrong_pair_is_refused(state, message):
    with pytest.raises(InputError, match=message):
        tvmflow.compile(DETECTOR, dims={"b": 1, "m": 1, "n": 8}, state=state)


def test_a_model_without_state_has_no_stream(encoder):
    with pytest.raises(InputError, match="has no state: compile it with --state"):
        encoder.stream()


def test_bench_times_a_reply(optimum, capsys):
    assert run(["bench", str(optimum.folder), "--seconds", "0.01", "--json"]) == 0
    generation = json.loads(capsys.readouterr().out)["generation"]
    assert (generation["prompt"], generation["reply"], list(generation["speeds"])) == (
        64,
        64,
        ["tvmflow", "onnxruntime"],
    )
    assert generation["speeds"]["onnxruntime"]["same_tokens"] == 64


def test_the_manuals_c_program_generates(optimum, tmp_path):
    (tmp_path / "decoder").symlink_to(optimum.folder)
    (tmp_path / "main.c").write_text(*re.findall(r"^```c\n(.*?)^```", DOCS, re.S | re.M))
    subprocess.run(["cc", "main.c", "-Idecoder", "decoder/lib.so", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.run(["./main"], cwd=tmp_path, check=True, capture_output=True).stdout
    assert list(map(int, printed.split())) == greedy([5, 6, 7], 20)


def test_the_manuals_program_generates_text(optimum):
    reply = [*greedy([1, 5, 9, 1, 1], 200), 0]
    assert reply.index(0) > 3
    assert example("generate.py", optimum.folder, "w3 w7 w9").split() == [WORDS[n] for n in reply[: reply.index(0)]]


def test_the_manuals_program_finds_sound(detector, tmp_path):
    sound = np.repeat([0, 0.1, 0], 10 * 512)
    # The chunk after the sound overlaps it, and the state keeps the next one up.
    assert example("voice_activity.py", detector.folder, write_wav(tmp_path / "a.wav", sound)) == "0.32 s to 0.70 s\n"


def shipped(name):
    """From the benchmarks' folder of models."""
    folder = Path(os.environ.get("SHIPPED_MODELS", CHECKOUT / "build/bench/models"))
    if name == "smollm" and not (folder / "smollm.path").exists():
        pytest.importorskip("optimum.exporters.onnx")
    return shipped_models.get(name, folder, sys.executable)


@pytest.mark.slow
def test_smollm_answers():
    source, _ = shipped("smollm")
    model = tvmflow.compile(source, include=[source.with_name("tokenizer.json")])
    assert "Paris" in example("generate.py", model.folder, "What is the capital of France?")


@pytest.mark.slow
def test_silero_finds_a_voice(tmp_path):
    source, _ = shipped("silero")
    subprocess.run([sys.executable, "-c", *re.findall(r'^python -c "(.*)"$', DOCS, re.M)], cwd=tmp_path, check=True)
    model = tvmflow.compile(source, state="stateN=state", sample=tmp_path / "chunk.npz")
    # A second of syllables between two silent ones: pulses at a falling pitch, through moving formants.
    time = np.arange(16000) / 16000
    pitch, vowel = 150 - 40 * time, np.sin(9 * time) ** 2
    formants = [(300 + 450 * vowel, 1), (2100 - 900 * vowel, 0.4), (2700, 0.15)]
    harmonics = (
        np.sin(2 * np.pi * n * np.cumsum(pitch) / 16000)
        * sum(a / (1 + ((n * pitch - f) / 70) ** 2) for f, a in formants)
        for n in range(1, 30)
    )
    sound = np.pad(sum(harmonics) * np.abs(np.sin(4 * np.pi * time)) / 5, 16000)
    printed = example("voice_activity.py", model.folder, write_wav(tmp_path / "a.wav", sound))
    times = [float(number) for number in re.findall(r"[\d.]+", printed)]
    assert times and 0.95 < times[0] < 1.5 and times[-1] < 2.3
