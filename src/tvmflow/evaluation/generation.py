"""Times a decoder as it is used: a prompt, and then one token after another."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tvmflow.compiler.frontend.reference import Tensors
from tvmflow.compiler.frontend.step_inputs import first_state, given_part, known_values
from tvmflow.compiler.planning.phases import PROMPT, REPLY
from tvmflow.evaluation.peers import onnxruntime_session
from tvmflow.evaluation.timing import OURS, timing_inputs, wait_until_idle
from tvmflow.support import isolation
from tvmflow.support.fields import Frozen
from tvmflow.support.timing import take_turns
from tvmflow_runtime.model import Model

# Begins a new stream, and gives the function that runs a step of it.
Start = Callable[[], Callable[[Tensors], Mapping[str, Any]]]
_LEAST_ROUNDS = 3


class Reply(NamedTuple):
    # Of the prompt's step, and then of each token's.
    seconds: list[float]
    tokens: list[int]


class Speed(Frozen):
    first_token_ms: float
    tokens_per_second: float
    # How many tokens from the start are the bundle's too. None where the outputs choose no token.
    same_tokens: int | None


class Generation(Frozen):
    prompt: int
    reply: int
    speeds: dict[str, Speed]


def generation(
    model: Model, against: Sequence[str] = ("onnxruntime",), *, prompt: Tensors | None = None, seconds: float = 2.0
) -> Generation:
    """The medians of whole replies, in turns. Of the peers, only ONNX Runtime keeps a cache."""
    decoder = model.manifest.decoder
    assert decoder
    prompt = prompt or given_part(model.manifest, dict(timing_inputs(model, None, 0)), PROMPT)
    starts: dict[str, Start] = {OURS: lambda: model.stream().run}
    if "onnxruntime" in against and not model.manifest.hardware.gpu:  # its streams here are the processor's
        starts["onnxruntime"] = onnxruntime_streams(model)

    def turn(start: Start) -> Reply:
        wait_until_idle()
        return reply(model, start, prompt, REPLY)

    rounds: list[dict[str, Reply]] = []
    with isolation.exclusive_timing():
        turns = take_turns({name: partial(turn, start) for name, start in starts.items()})
        next(turns)
        deadline = time.monotonic() + seconds * len(starts)
        while len(rounds) < _LEAST_ROUNDS or time.monotonic() < deadline:
            rounds.append(next(turns))

    def speed(name: str) -> Speed:
        same = np.cumprod(np.equal(rounds[0][name].tokens, rounds[0][OURS].tokens))
        return Speed(
            first_token_ms=1e3 * statistics.median(replies[name].seconds[0] for replies in rounds),
            tokens_per_second=REPLY / statistics.median(sum(replies[name].seconds[1:]) for replies in rounds),
            same_tokens=int(same[:REPLY].sum()) if same.size else None,
        )

    return Generation(
        prompt=prompt[decoder.tokens].shape[1], reply=REPLY, speeds={name: speed(name) for name in starts}
    )


def reply(model: Model, start: Start, prompt: Tensors, count: int) -> Reply:
    found = Reply([], [])
    for seconds, token in islice(greedy_steps(model, start, prompt), count + 1):
        found.seconds.append(seconds)
        found.tokens.extend([] if token is None else [token])
    return found


def greedy_steps(model: Model, start: Start, prompt: Tensors) -> Iterator[tuple[float, int | None]]:
    """Without end, the seconds of each step and the first sequence's likeliest token, if the model has `logits`."""
    assert model.manifest.decoder
    name, step, given = model.manifest.decoder.tokens, start(), prompt
    single = given_part(model.manifest, prompt, 1)
    while True:
        before = time.perf_counter()
        logits, given = step(given).get("logits"), single
        if chooses := logits is not None and logits.ndim == 3 and single[name].shape == (len(logits), 1):
            given = single | {name: logits[:, -1:].argmax(-1).astype(single[name].dtype)}
        yield time.perf_counter() - before, int(given[name][0, 0]) if chooses else None


def onnxruntime_streams(model: Model) -> Start:
    """Its state stays in OrtValues, which are bound from one step's outputs to the next one's inputs."""
    manifest, decoder = model.manifest, model.manifest.decoder
    assert decoder
    session, names = onnxruntime_session(model.original(), model.threads), [port.name for port in manifest.outputs]
    fed = {state.output: state.input for state in manifest.state}

    def start() -> Callable[[Tensors], Tensors]:
        binding, seen, past = session.io_binding(), 0, 0

        def step(given: Tensors) -> Tensors:
            nonlocal seen, past
            tokens = given[decoder.tokens].shape
            arrays = given | known_values(manifest, tokens, past, seen) | ({} if seen else first_state(manifest, given))
            for name, array in arrays.items():
                binding.bind_cpu_input(name, array)
            for name in names:
                binding.bind_output(name)
            session.run_with_iobinding(binding)
            outputs = dict(zip(names, binding.get_outputs(), strict=True))
            for output, name in fed.items():
                binding.bind_ortvalue_input(name, outputs[output])
                past = outputs[output].shape()[decoder.cache_axis] if name == decoder.cache else past
            seen += tokens[1]
            return {name: value.numpy() for name, value in outputs.items() if name not in fed}

        return step

    return start
