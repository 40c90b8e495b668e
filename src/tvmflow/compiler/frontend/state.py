"""Finds a model's state, and the inputs of a decoder whose meaning the exporters' conventions settle."""

import re
from collections.abc import Mapping

import onnx

from tvmflow.compiler.frontend.buckets import declared_shape
from tvmflow.compiler.frontend.cut import real_inputs, unknown_name
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.support.errors import InputError
from tvmflow_runtime.state import Meaning

_TOKENS = ("input_ids", "inputs_embeds")
_BY_NAME: dict[str, Meaning] = {
    "attention_mask": "mask",
    "position_ids": "positions",
    "cache_position": "cache_positions",
    "use_cache_branch": "has_past",
}
_BY_PLACE: dict[int, Meaning] = {5: "last_positions", 6: "total_length"}  # among GroupQueryAttention's inputs
_RANKS: dict[Meaning, tuple[int, ...]] = {"mask": (2,), "positions": (2,), "cache_positions": (1,)}
_RANKS |= {"last_positions": (1, 2), "total_length": (0, 1), "has_past": (0, 1)}
_WHOLE = (onnx.TensorProto.INT64, onnx.TensorProto.INT32)
_TYPICAL_PAST = 64


def state_pairs(model: onnx.ModelProto, asked: Mapping[str, str]) -> dict[str, str]:
    """The input that each output of state feeds: those asked for, and the caches that exporters' names pair."""
    inputs, outputs = ({value.name: value for value in side} for side in (real_inputs(model.graph), model.graph.output))
    for output, name in asked.items():
        if output not in outputs:
            raise unknown_name("output", output, outputs)
        if name not in inputs:
            raise unknown_name("input", name, inputs)
        if list(asked.values()).count(name) > 1:
            raise InputError(f"--state gives the input {name!r} more than one output")
    pairs = dict(asked)
    for output in outputs:
        # A merged decoder gives an empty tensor for the encoder's keys in all steps but the first.
        if output not in pairs and (found := re.fullmatch(r"present((?!.*\.encoder\.).*)", output)):
            names = (stem + found[1] for stem in ("past_key_values", "past"))
            name = next((name for name in names if name in inputs and name not in pairs.values()), "")
            pairs |= {output: name} if name else {}
    return {output: pairs[output] for output in outputs if output in pairs}


def fitting(model: onnx.ModelProto, pairs: Mapping[str, str], graph: Graph, asked: Mapping[str, str]) -> dict[str, str]:
    """Those whose output the input can take. For one that was asked for, it is an error if it cannot."""
    inputs, found = {value.name: value for value in graph.inputs}, {}
    declared = {value.name: declared_shape(value) for value in real_inputs(model.graph)}
    for output, name in pairs.items():
        made, fed = graph.outputs[output], inputs[name]
        axes = zip(declared[name] or (), made.shape, strict=False)
        if (made.dtype, made.rank) == (fed.dtype, fed.rank) and not any(
            type(a) is type(b) is int and a != b for a, b in axes
        ):
            found[output] = name
        elif output in asked:
            kinds = " and ".join(f"{value.dtype}{list(value.shape)}" for value in (made, fed))
            raise InputError(f"The output {output!r} cannot feed the input {name!r}: they are {kinds}")
    return found


def tokens_input(model: onnx.ModelProto, pairs: Mapping[str, str]) -> str | None:
    """A decoder's input of shape (batch, new tokens, ...)."""
    shapes = {value.name: declared_shape(value) for value in real_inputs(model.graph)}
    # With an encoder in the same model, the usual names are the encoder's.
    if not pairs or "decoder_input_ids" in shapes:
        return None
    return next((name for name in _TOKENS if len(shapes.get(name) or ()) >= 2 and name not in pairs.values()), None)


def known_inputs(model: onnx.ModelProto, pairs: Mapping[str, str]) -> dict[str, Meaning]:
    """Those of a decoder that follow from the tokens that it has seen."""
    attentions = (node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    meanings = _BY_NAME | {node.input[place]: meaning for node in attentions for place, meaning in _BY_PLACE.items()}
    found: dict[Meaning, str] = {}
    for value in real_inputs(model.graph):
        if (meaning := meanings.get(value.name)) and value.name not in pairs.values():
            kinds = (*_WHOLE, onnx.TensorProto.BOOL) if meaning in ("mask", "has_past") else _WHOLE
            shape = declared_shape(value)
            if value.type.tensor_type.elem_type in kinds and shape is not None and len(shape) in _RANKS[meaning]:
                found.setdefault(meaning, value.name)
    return {name: meaning for meaning, name in found.items()}


def typical_dims(model: onnx.ModelProto, pairs: Mapping[str, str]) -> dict[str, list[int]]:
    """For a decoder, the named dimensions of a step of one token."""
    if not (tokens := tokens_input(model, pairs)):
        return {}
    shapes = {value.name: declared_shape(value) or [] for value in real_inputs(model.graph)}
    sizes = [(shapes[name][-2], _TYPICAL_PAST) for name in pairs.values() if len(shapes[name]) >= 3]
    sizes += [
        (shapes[name][1], _TYPICAL_PAST + 1) for name, kind in known_inputs(model, pairs).items() if kind == "mask"
    ]
    sizes += [(name, 1) for name in shapes[tokens][:2]]
    return {name: [size] for name, size in sizes if name and isinstance(name, str)}
