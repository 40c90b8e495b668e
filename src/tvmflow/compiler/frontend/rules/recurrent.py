"""RNN, GRU and LSTM as a loop over time: the fallback of a node for the recurrent kernel, or else all there is."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.movement import stack
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.shapes import relabelled
from tvmflow.compiler.frontend.values import Value

Activation = Callable[[Value], Value]
# From the projected input and the states, hidden first, to the next states.
Cell = Callable[..., list[Value]]

BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# By lower-case name: the operator, and the parameters that it takes from activation_alpha and activation_beta.
_ACTIVATIONS = {
    op.lower(): (op, parameters)
    for parameters, ops in {
        (): ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"),
        ("alpha",): ("LeakyRelu", "ThresholdedRelu", "Elu"),
        ("alpha", "beta"): ("HardSigmoid",),
    }.items()
    for op in ops
}


@rule("RNN", "GRU", "LSTM")
def recurrent(
    op: str,
    g: Graph,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Value, ...]:
    if x.rank != 3 or hidden_size not in (None, r.shape[2]):
        raise ValueError(f"it cannot take the input {list(x.shape)} with hidden_size {hidden_size}")
    x = x.transpose(1, 0, 2) if layout else x
    backwards, gates, hidden = BACKWARDS[direction], r.shape[1], r.shape[2]
    steps, batch, sides = *x.shape[:2], len(backwards)
    x = relabelled(x, [steps, batch, w.shape[2]])
    w, r = relabelled(w, [sides, _GATES[op] * hidden, x.shape[2]]), relabelled(r, [sides, _GATES[op] * hidden, hidden])
    initial = [
        state and relabelled(state.transpose(1, 0, 2) if layout else state, [sides, batch, hidden])
        for state in [initial_h, initial_c][: 1 + (op == "LSTM")]
    ]
    initial = [None if state and _is_zero(state) else state for state in initial]
    lengths = lengths and relabelled(g.within(lengths, 0, steps, "a sequence length"), [batch])
    functions = activations_of(op, sides, activations, activation_alpha, activation_beta)

    def limited(value: Value) -> Value:
        return value if clip is None else g.op("Clip", value, -clip, clip)

    def run(side: int) -> list[Value]:
        own = [partial(g.op, name, **attributes) for name, attributes in functions[side]]
        biases = bias[side] if bias else g.constant(np.zeros(2 * gates, x.dtype))
        weights, state_bias = r[side].transpose(1, 0), biases.slice(0, gates, 2 * gates)
        if op == "GRU":
            cell = _gru(weights, state_bias, limited, linear_before_reset, *own)
        elif op == "LSTM":
            cell = _lstm(weights, state_bias, limited, input_forget, peepholes and peepholes[side], *own)
        else:
            cell = _rnn(weights, state_bias, limited, *own)
        projected = x @ w[side].transpose(1, 0) + biases.slice(0, 0, gates)
        states = [state[side] if state else g.filled([batch, hidden], 0, x.dtype) for state in initial]
        return _scan(g, cell, projected, states, lengths, backwards[side])

    with g.region() as fallback:
        sequences, *finals = zip(*map(run, range(sides)), strict=True)
        results = fallback.outputs = [stack(g, sequences, 1), *(stack(g, states) for states in finals)]
    if x.dtype == np.float32 and all(value is None or value.is_constant for value in (w, r, bias, peepholes)):
        attributes: dict[str, Any] = {"direction": direction, "hidden_size": hidden, "clip": clip}
        attributes |= {"activations": list(activations), "activation_alpha": list(activation_alpha)}
        attributes |= {"activation_beta": list(activation_beta), "fallback": fallback}
        attributes |= {"input_forget": input_forget or None, "linear_before_reset": linear_before_reset or None}
        inputs = [x, w, r, bias, lengths and lengths.cast(np.float32), *initial, *[peepholes] * (op == "LSTM")]
        results = g.add(op, inputs, attributes, [(value.dtype, value.shape) for value in results])
    else:
        g.adopt(fallback)
    y, *lasts = results
    return (y.transpose(2, 0, 1, 3), *(state.transpose(1, 0, 2) for state in lasts)) if layout else (y, *lasts)


def activations_of(
    op: str, directions: int, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[list[tuple[str, dict[str, float]]]]:
    """For each direction, the operator and the attributes of each activation."""
    given, defaults = {"alpha": list(alphas), "beta": list(betas)}, _DEFAULT_ACTIVATIONS[op]
    found = []
    for name in names or defaults * directions:
        require(name.lower() in _ACTIVATIONS, f"the activation {name}")
        function, parameters = _ACTIVATIONS[name.lower()]
        found.append((function, {key: given[key].pop(0) for key in parameters if given[key]}))
    return [found[side * len(defaults) : (side + 1) * len(defaults)] for side in range(directions)]


def _is_zero(x: Value) -> bool:
    while x.producer and x.producer.op in ("Expand", "Reshape", "Transpose", "Slice", "Crop"):
        x = x.input_of(x.producer.op) or x
    return x.is_constant and not x.array.any()


def _scan(g: Graph, cell: Cell, x: Value, states: list[Value], lengths: Value | None, backward: bool) -> list[Value]:
    """The hidden state of each step, and the last states."""
    ends = lengths and lengths.cast(np.int64).along(0, 2)
    if ends:  # as in ONNX Runtime, an empty sequence ends in zeros
        states = [g.op("Where", g.op("Greater", ends, 0), state, 0) for state in states]

    def step(*values: Value) -> list[Value]:
        *old, projected, time = values
        new = cell(projected, *old)
        if not ends:
            return [*new, new[0]]
        running = g.op("Greater", ends, time)
        kept = [g.op("Where", running, a, b) for a, b in zip(new, old, strict=True)]
        return [*kept, g.op("Where", running, new[0], 0)]

    directions = {"scan_input_directions": [int(backward)] * 2, "scan_output_directions": [int(backward)]}
    *lasts, y = g.apply("Scan", [*states, x, g.iota(x.shape[0])], {"body": step, "num_scan_inputs": 2, **directions})
    return [y, *lasts]


def _parts(value: Value, count: int) -> list[Value]:
    return value.graph.apply("Split", [value], {"axis": -1}, count)


def _rnn(weights: Value, bias: Value, limited: Activation, f: Activation) -> Cell:
    return lambda x, h: [f(limited(h @ weights + bias + x))]


def _gru(
    weights: Value, bias: Value, limited: Activation, linear_before_reset: int, gate: Activation, squash: Activation
) -> Cell:
    matrices, biases = _parts(weights, 3), _parts(bias, 3)

    def cell(x: Value, h: Value) -> list[Value]:
        parts = _parts(x, 3)
        update, reset = (gate(limited(h @ matrices[index] + biases[index] + parts[index])) for index in (0, 1))
        carried = (
            reset * (h @ matrices[2] + biases[2]) if linear_before_reset else (reset * h) @ matrices[2] + biases[2]
        )
        candidate = squash(limited(carried + parts[2]))
        return [candidate + update * (h - candidate)]

    return cell


def _lstm(
    weights: Value,
    bias: Value,
    limited: Activation,
    coupled: int,
    peepholes: Value | None,
    gate: Activation,
    squash: Activation,
    squash_output: Activation,
) -> Cell:
    peeks = _parts(peepholes, 3) if peepholes else None

    def cell(x: Value, h: Value, c: Value) -> list[Value]:
        parts = _parts(h @ weights + bias + x, 4)  # input, output, forget, candidate

        def opened(index: int, state: Value) -> Value:
            return gate(limited(parts[index] + peeks[index] * state if peeks else parts[index]))

        admit = opened(0, c)
        c = (c - admit * c if coupled else opened(2, c) * c) + admit * squash(limited(parts[3]))
        return [opened(1, c) * squash_output(c), c]

    return cell
