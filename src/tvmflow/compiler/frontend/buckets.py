"""Turns `--shape` and `--dim` into the input shapes of each bucket."""

import itertools
import math
import shlex
from collections.abc import Mapping, Sequence

import onnx

from tvmflow.compiler.frontend.cut import unknown_name
from tvmflow.compiler.frontend.limits import MAX_BUCKETS
from tvmflow.support.errors import InputError, UnsupportedError

Shape = tuple[int, ...]
# A size, the name of a symbolic dimension, or "" for an unnamed one. None stands for an unknown rank.
Declared = list[int | str] | None
_USUAL_SIDE, _USUAL_LENGTH, _MOST_GUESSED = 224, 128, 1 << 22


def bucket_shapes(
    inputs: Sequence[onnx.ValueInfoProto],
    shapes: Mapping[str, Sequence[Shape]],
    dims: Mapping[str, Sequence[int]],
    sample_shapes: Mapping[str, Shape],
) -> list[dict[str, Shape]]:
    """The n-th shapes of all inputs go together, and are combined with every choice of `dims`.

    The sample's shapes settle only what is still open.
    """
    declared = {value.name: declared_shape(value) for value in inputs}
    symbols = {size for shape in declared.values() for size in shape or () if isinstance(size, str) and size}
    for name in shapes.keys() - declared.keys():
        raise unknown_name("input", name, declared)
    for name in dims.keys() - symbols:
        raise unknown_name("symbolic dimension", name, symbols)
    for name, values in dims.items():
        if not values or min(values) < 0:
            raise InputError(f"--dim {name} needs sizes of at least 0, not {list(values)}")
    count = max(map(len, shapes.values()), default=1)
    if any(len(given) not in (1, count) or not given for given in shapes.values()):
        counts = ", ".join(f"{len(given)} for {name!r}" for name, given in shapes.items())
        raise InputError(f"Give each input one --shape, or one for each bucket; got {counts}")
    if (total := count * math.prod(map(len, dims.values()))) > MAX_BUCKETS:
        raise UnsupportedError(f"{total} shape buckets are more than the limit of {MAX_BUCKETS}")

    buckets = []
    for index, sizes in itertools.product(range(count), itertools.product(*dims.values())):
        given = {name: tuple(choices[index % len(choices)]) for name, choices in shapes.items()}
        bucket = _resolve(declared, given, dict(zip(dims, sizes, strict=True)), sample_shapes)
        if bucket not in buckets:
            buckets.append(bucket)
    return buckets


def guessed_shapes(inputs: Sequence[onnx.ValueInfoProto]) -> dict[str, Shape]:
    """Usual sizes for the inputs with open axes: a batch of one, and an image or a sequence."""
    declared, named, guessed = {value.name: declared_shape(value) for value in inputs}, dict[str, int](), {}
    for name, pattern in sorted(declared.items(), key=lambda item: -len(item[1] or ())):  # a lone axis may be the batch
        if pattern and any(isinstance(size, str) for size in pattern):
            usual = [1] * (len(pattern) > 1) + [_USUAL_SIDE if len(pattern) == 4 else _USUAL_LENGTH] * len(pattern)
            guessed[name] = tuple(
                size if isinstance(size, int) else named.setdefault(size, guess) if size else guess
                for size, guess in zip(pattern, usual, strict=False)
            )
    return {name: shape for name, shape in guessed.items() if math.prod(shape) <= _MOST_GUESSED}


def advice(inputs: Sequence[onnx.ValueInfoProto]) -> str:
    """The flags that fix every open axis."""
    declared = {value.name: declared_shape(value) for value in inputs}
    return _describe_unset({k: v for k, v in declared.items() if v is None or any(isinstance(n, str) for n in v)})


def declared_shape(value: onnx.ValueInfoProto) -> Declared:
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError(f"The input {value.name!r} is not a tensor")
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [_size(dim) for dim in value.type.tensor_type.shape.dim]


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    # Shape inference and some exporters make such names up.
    return "" if dim.dim_param.startswith(("unk__", "?")) else dim.dim_param


def _resolve(
    declared: Mapping[str, Declared], given: dict[str, Shape], dims: dict[str, int], sample_shapes: Mapping[str, Shape]
) -> dict[str, Shape]:
    known = dict(dims)
    for name, shape in given.items():
        _bind(name, declared[name], shape, known)
        for symbol, size in zip(declared[name] or (), shape, strict=False):
            if isinstance(symbol, str) and dims.get(symbol, size) != size:
                raise InputError(f"--dim {symbol}={dims[symbol]} contradicts the shape {list(shape)} of {name!r}")
    unset: dict[str, Declared] = {}
    for name, pattern in declared.items():
        if name in given:
            continue
        sizes = None if pattern is None else [known.get(s, s) if isinstance(s, str) else s for s in pattern]
        if sizes is not None and all(isinstance(size, int) for size in sizes):
            given[name] = tuple(map(int, sizes))
        elif name in sample_shapes:
            sampled = sample_shapes[name]
            _bind(name, pattern, sampled, {})
            given[name] = tuple(s if isinstance(s, int) else n for s, n in zip(sizes or sampled, sampled, strict=True))
        else:
            unset[name] = sizes
    if unset:
        raise InputError(_describe_unset(unset))
    return {name: given[name] for name in declared}


def _bind(name: str, pattern: Declared, shape: Shape, known: dict[str, int]) -> None:
    if min(shape, default=0) < 0:
        raise InputError(f"The shape of {name!r} has a negative size: {list(shape)}")
    if pattern is None:
        return
    if len(pattern) != len(shape) or any(isinstance(p, int) and p != n for p, n in zip(pattern, shape, strict=True)):
        raise InputError(f"The input {name!r} is [{_spell(pattern)}] in the model, which {list(shape)} does not fit")
    for symbol, size in zip(pattern, shape, strict=True):
        if isinstance(symbol, str) and symbol:
            known.setdefault(symbol, size)


def _describe_unset(unset: Mapping[str, Declared]) -> str:
    flags = []
    for name, sizes in unset.items():
        if sizes is None or "" in sizes:
            flags.append(f"--shape {shlex.quote(name)}={_spell(sizes)}")
        else:
            flags += [f"--dim {shlex.quote(size)}=N" for size in sizes if isinstance(size, str)]
    names = ", ".join(map(repr, unset))
    return f"The shape of {names} is not fixed; add {' '.join(dict.fromkeys(flags))}, with a size for each N"


def _spell(sizes: Declared) -> str:
    return "N,N,..." if sizes is None else ",".join("N" if isinstance(size, str) else str(size) for size in sizes)
