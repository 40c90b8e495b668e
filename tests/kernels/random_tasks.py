"""Seeded tasks of every kind, with sizes that no tile divides."""

import math

from tvmflow import kernels
from tvmflow.kernels.append import Append
from tvmflow.kernels.attention import Attention
from tvmflow.kernels.blockwise_task import BlockwiseDense
from tvmflow.kernels.blockwise_weights import Blocks
from tvmflow.kernels.coding import Coding
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.elementwise import Elementwise
from tvmflow.kernels.formats import FORMATS, formats_for, with_format
from tvmflow.kernels.formula import Term
from tvmflow.kernels.instance_norm import InstanceNorm
from tvmflow.kernels.integer_staging import is_stem
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.normalize import Normalize
from tvmflow.kernels.pool import Pool
from tvmflow.kernels.quantising import Grid
from tvmflow.kernels.recurrent import Recurrence
from tvmflow.kernels.reduce import Reduce
from tvmflow.kernels.resize import Resize
from tvmflow.kernels.task import Access

BIAS = (Term("x"), Term("channel"), Term("add", (0, 1)))
EPILOGUES = [
    (),
    (*BIAS, Term("at_least", (2,))),
    (*BIAS, Term("tensor"), Term("add", (2, 3))),
    (*BIAS, Term("sigmoid", (2,)), Term("mul", (2, 3)), Term("tensor"), Term("sub", (4, 5))),
]
PROLOGUES = [(), (), (Term("x"), Term("leaky_relu", (0,), 0.1)), (Term("x"), Term("at_least", (0,), 0.5))]


def fused(rng, channels):
    first = rng.randint(0, 5)
    return {
        "epilogue": rng.choice(EPILOGUES),
        "placement": rng.choice([None, (first + channels + rng.randint(0, 3), first)]),
    }


def pairs(rng, rank, low, high, height):
    return (rng.randint(low, high) if rank == 2 else height, rng.randint(low, high))


def conv(rng, *, depth=(1, 21), columns=(1, 45), groups=(1, 1, 3), max_stride=3, transposed=False, plain=False):
    while True:
        rank, group_count = rng.choice([1, 2]), rng.choice(groups)
        filters = group_count * rng.randint(*columns)
        task = Conv(
            rank=rank,
            batch=rng.choice([1, 1, 2, 3]),
            size=pairs(rng, rank, 1, 90 if rank == 1 else 19, 1),
            channels=group_count * rng.randint(*depth),
            filters=filters,
            window=pairs(rng, rank, 1, 8 if rank == 1 else 4, 1),
            strides=pairs(rng, rank, 1, max_stride, 1),
            dilations=pairs(rng, rank, 1, rng.choice([1, 1, 5]), 1),
            pads_before=pairs(rng, rank, 0, rng.choice([0, 2, 9]), 0),
            pads_after=pairs(rng, rank, -1 if transposed else 0, rng.choice([0, 2, 9]), 0),
            groups=group_count,
            transposed=transposed,
            prologue=rng.choice(PROLOGUES),
            planar=not plain and rng.random() < 0.2,
            gathered=not plain and rng.random() < 0.2,
            **fused(rng, filters),
        )
        if min(task.output_size) >= 1:
            return task


def dense(rng, multiple=1, least=1):
    channels, filters = (multiple * rng.randint(least, least + 40) for _ in range(2))
    rows = rng.choice([1, rng.randint(2, 70)]) if least == 1 else rng.randint(16, 70)
    return Conv(
        rank=0, batch=rng.randint(1, 3), size=(1, rows), channels=channels, filters=filters, **fused(rng, filters)
    )


def blockwise(rng, rounds_input, bits=None):
    blocks = Blocks(
        bits=bits or rng.choice([2, 4, 4, 8]),
        size=rng.choice([16, 32, 32, 48, 64, 256]),
        scales=rng.choice(["float32", "float16", "bfloat16"]),
        zeros=rng.choice(["", "uint8", "float32"]),
        rounds_input=rounds_input,
    )
    task = dict(dense(rng)) | {"channels": rng.choice([blocks.size * 3, rng.randint(1, 300)]), "numbers": "blockwise"}
    task |= rng.choice([{}, {}, {"batch": 1, "size": (1, 1)}])
    return BlockwiseDense(blocks=blocks, **task)


def few_rows(rng, task):
    return task.model_copy(update={"batch": 1, "size": (1, rng.randint(1, 6))})


def pointwise(rng):
    channels, filters = (4 * rng.randint(32, 45) for _ in range(2))
    return Conv(
        rank=2,
        batch=rng.randint(1, 2),
        size=pairs(rng, 2, 7, 12, 1),
        strides=pairs(rng, 2, 1, 2, 1),
        channels=channels,
        filters=filters,
        prologue=rng.choice(PROLOGUES),
        **fused(rng, filters),
    )


def pool(rng):
    rank, channels = rng.choice([1, 2]), rng.randint(1, 30)
    window, strides = pairs(rng, rank, 1, 5, 1), pairs(rng, rank, 1, 3, 1)
    size = tuple(k + rng.randint(0, 30) * (k > 1 or axis) for axis, k in enumerate(window))
    before, after = (tuple(rng.randint(0, k - 1) for k in window) for _ in range(2))
    rounding = rng.choice([math.floor, math.ceil])
    outputs = [
        min(rounding((n + a + b - k) / s) + 1, math.ceil((n + a) / s))
        for n, a, b, k, s in zip(size, before, after, window, strides, strict=True)
    ]
    return Pool(
        mode=rng.choice(["max", "average"]),
        batch=rng.randint(1, 2),
        size=size,
        output_size=outputs,
        channels=channels,
        window=window,
        strides=strides,
        pads_before=before,
        pads_after=after,
        counts_pads=rng.random() < 0.5,
        **fused(rng, channels),
    )


def access(rng, shape, broadcast=0.0):
    """A transposed, sliced and perhaps reversed or broadcast array."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.5 else range(len(shape))
    strides, size = [0] * len(shape), 1
    for axis in reversed(order):
        if rng.random() >= broadcast:
            strides[axis], size = size, size * max(shape[axis] + rng.choice([0, 0, 2]), 1)
    offset = rng.randint(0, 3)
    if rng.random() < 0.2:
        axis = rng.randrange(len(shape))
        backwards = (*strides[:axis], -strides[axis], *strides[axis + 1 :])
        return Access(size + offset, backwards, offset + strides[axis] * max(shape[axis] - 1, 0))
    return Access(size + offset, tuple(strides), offset)


def product_fields(rng, rows=None, columns=None):
    batch = tuple(rng.randint(1, 3) for _ in range(rng.randint(1, 2)))
    rows, depth, columns = rows or rng.randint(1, 40), rng.randint(1, 35), columns or rng.randint(1, 70)
    left, right = access(rng, (*batch, rows, depth)), access(rng, (*batch, depth, columns), 0.1)
    return {"batch": batch, "rows": rows, "depth": depth, "columns": columns, "left": left, "right": right}


def matmul(rng, **sizes):
    fields = product_fields(rng, **sizes)
    return Matmul(target=access(rng, (*fields["batch"], fields["rows"], fields["columns"])), **fields)


def attention(rng, **sizes):
    fields, features = product_fields(rng, **sizes), rng.randint(1, 40)
    batch, rows, keys = fields["batch"], fields["rows"], fields["columns"]
    return Attention(
        scale=0.3,
        features=features,
        values=access(rng, (*batch, keys, features)),
        mask=rng.choice([None, access(rng, (*batch, rows, keys), 0.4)]),
        target=access(rng, (*batch, rows, features)),
        **fields,
    )


def grouped_attention(rng):
    """Over a cache with rows to spare, which is longer than one span of keys."""
    batch, rows, keys = (rng.randint(1, 3), rng.randint(2, 5)), rng.randint(1, 4), rng.randint(1, 700)
    depth, features = rng.choice([8, 20, 64]), rng.choice([8, 20, 64])
    return Attention(
        batch=batch,
        rows=rows,
        depth=depth,
        columns=keys,
        features=features,
        scale=depth**-0.5,
        left=access(rng, (*batch, rows, depth)),
        right=Access(batch[0] * 704 * depth, (704 * depth, 0, 1, depth)),
        values=Access(batch[0] * 704 * features, (704 * features, 0, features, 1)),
        mask=access(rng, (*batch, rows, keys), 0.4),
        target=access(rng, (*batch, rows, features)),
    )


def append(rng):
    shape = rng.randint(1, 3), rng.randint(1, 3), rng.randint(1, 5), rng.randint(1, 40)
    length = shape[2] + rng.randint(0, 9)
    return Append(
        shape=shape, length=length, source=access(rng, shape), target=access(rng, (*shape[:2], length, shape[3]))
    )


def normalize(rng):
    size, mode = rng.randint(2, 150), rng.choice(["softmax", "layer_norm", "rms_norm"])
    return Normalize(mode=mode, rows=rng.randint(1, 9), size=size, epsilon=1e-3, **fused(rng, size))


def instance_norm(rng):
    sizes = {"batch": rng.randint(1, 3), "pixels": rng.randint(1, 300), "channels": rng.randint(1, 70)}
    return InstanceNorm(epsilon=1e-3, **sizes, **fused(rng, sizes["channels"]))


def reduce(rng):
    inner, extent = rng.choice([1, rng.randint(2, 150)]), rng.choice([rng.randint(1, 50), rng.randint(2000, 5000)])
    return Reduce(mode=rng.choice(["sum", "mean", "max", "min"]), outer=rng.randint(1, 4), extent=extent, inner=inner)


def resize(rng):
    channels = rng.randint(1, 20)
    sizes = {name: pairs(rng, 2, 1, high, 1) for name, high in (("size", 9), ("output_size", 15), ("taps", 4))}
    repeats = tuple(rng.choice([0, 0, 1, 3]) for _ in range(2))
    sizes["output_size"] = tuple(
        n * r or m for n, r, m in zip(sizes["size"], repeats, sizes["output_size"], strict=True)
    )
    sizes |= {"repeats": repeats, "computed": rng.random() < 0.5}
    return Resize(batch=rng.randint(1, 2), channels=channels, **sizes, **fused(rng, channels))


def recurrence(rng, cell):
    functions = ["tanh"] if cell == "rnn" else ["sigmoid", "tanh", "tanh"][: 2 + (cell == "lstm")]
    keeps_steps, keeps_states = rng.choice([(True, True), (True, False), (False, True)])
    flags = {"rnn": [], "gru": ["linear_before_reset"], "lstm": ["coupled", "peepholes"]}[cell]
    return Recurrence(
        cell=cell,
        steps=rng.randint(1, 9),
        batch=rng.choice([1, rng.randint(2, 20)]),
        hidden=rng.randint(1, 70),
        backwards=rng.choice([(False,), (True,), (False, True)]),
        activations=tuple((Term("x"), Term(name, (0,))) for name in functions),
        initial=tuple(rng.random() < 0.6 for _ in range(1 + (cell == "lstm"))),
        keeps_steps=keeps_steps,
        keeps_states=keeps_states,
        **{name: rng.random() < 0.5 for name in ("ragged", *flags)},
    )


def elementwise(rng):
    shape = tuple(rng.choice([2, 3, rng.randint(1, 20), rng.randint(60, 90)]) for _ in range(rng.randint(1, 3)))
    steps = (
        *BIAS,
        Term("tensor"),
        Term(rng.choice(["max", "min", "mul"]), (2, 3)),
        Term(rng.choice(["tanh", "abs"]), (4,)),
    )
    tensors = (access(rng, shape), access(rng, shape, 0.3))
    return Elementwise(
        shape=shape, tensors=tensors, constants=(access(rng, shape, 0.6),), target=access(rng, shape), steps=steps
    )


def resized(rng, task, longest, other_pads=False):
    """The same layer on an input of another size. With `longest` at 1, what it sums over may be empty."""
    filled = longest > 1 or rng.random() < 0.5

    def size():
        return rng.randint((longest + 1) // 2, longest)

    if isinstance(task, Conv | Pool):
        # Long enough for one window, whatever the padding.
        spans = [(k - 1) * d + 1 for k, d in zip(task.window, task.dilations, strict=True)]
        if other_pads:
            sides = {side: tuple(rng.randrange(k) for k in task.window) for side in ("pads_before", "pads_after")}
            task = task.model_copy(update=sides)
        pads = [a + b for a, b in zip(task.pads_before, task.pads_after, strict=True)]
        least = [
            pad + 1 if getattr(task, "transposed", 0) else span - pad for span, pad in zip(spans, pads, strict=True)
        ]
        extents = tuple(max(size(), n, 1) for n in least)
        changes = {"batch": rng.randint(1, 3), "size": (1, 3 * extents[1]) if task.size[0] == 1 else extents}
        if isinstance(task, Pool):
            along = zip(changes["size"], pads, spans, task.strides, strict=True)
            changes["output_size"] = tuple((n + pad - span) // stride + 1 for n, pad, span, stride in along)
    elif isinstance(task, Matmul):
        batch, rows, depth, columns = tuple(rng.randint(1, 3) for _ in task.batch), size(), size(), 2 * size() - 1
        if not filled:
            depth, columns = (depth, 0) if isinstance(task, Attention) else (0, columns)
        shapes = {"left": (rows, depth), "right": (depth, columns), "target": (rows, columns)}
        if isinstance(task, Attention):
            shapes |= {"values": (columns, task.features), "target": (rows, task.features)}
            shapes |= {"mask": (rows, columns)} if task.mask else {}
        changes = {name: access(rng, (*batch, *shape)) for name, shape in shapes.items()}
        changes |= {"batch": batch, "rows": rows, "depth": depth, "columns": columns}
    elif isinstance(task, Elementwise):
        shape = (*(size() for _ in task.shape[1:]), size() ** (3 if len(task.shape) == 1 else 1))
        changes = {"shape": shape, "tensors": (access(rng, shape), access(rng, shape, 0.3))}
        changes |= {"constants": (access(rng, shape, 0.6),), "target": access(rng, shape)}
    elif isinstance(task, Append):
        changes = dict(append(rng))
    elif isinstance(task, Normalize):
        changes = {"rows": size(), "size": 3 * size()}
        changes["placement"] = task.placement and (changes["size"] + 7, task.placement[1])
    elif isinstance(task, Recurrence):
        changes = {"steps": size() - task.keeps_states, "batch": size()}
    elif isinstance(task, InstanceNorm):
        changes = {"batch": rng.randint(1, 3), "pixels": size() ** 2}
    elif isinstance(task, Reduce):
        extent = size() ** 2 * 3 if filled or task.mode != "sum" else 0
        changes = {"outer": rng.randint(1, 4), "extent": extent, "inner": 1 if task.inner == 1 else 3 * size()}
    else:
        changes = {"batch": rng.randint(1, 3), "size": (size(), size()), "output_size": (size(), size())}
        along = zip(changes["size"], task.repeats, changes["output_size"], strict=True)
        changes["output_size"] = tuple(n * count or other for n, count, other in along)
    return task.model_copy(update=changes)


def depthwise(rng, **options):
    return conv(rng, depth=(1, 1), columns=(1, 1), groups=range(2, 40), plain=True, **options)


def wide_conv(rng, **options):
    return conv(rng, depth=(4, 40), columns=(4, 45), plain=True, **options)


def quantised_3x3(rng):
    while True:
        task = conv(rng, depth=(16, 40), groups=(1,), plain=True)
        fields = {"window": (3, 3), "strides": (1, 1), "prologue": (), "grid": Grid(0.037, 131, True, True)}
        if task.rank == 2 and min((task := task.model_copy(update=fields)).output_size) >= 1:
            return task


# A quantised file's layers, as the bits of their kernel and their inputs' zero.
_GRIDS = {"grid8": (8, 131), "grid8-at-run-time": (8, -1), "grid16": (16, -1), "bytes": (8, 131)}
LOWERED = (*FORMATS, *_GRIDS, "blocks8", "stem")


def lowered_case(rng, case, hardware):
    """A layer with fewer bits, one of its configurations, and the error that it may have beside its own arithmetic."""
    if case == "blocks8":
        task = blockwise(rng, rounds_input=True, bits=8)
        return task, rng.choice(kernels.candidates(task, hardware)), 5e-6
    while case == "stem":
        fields = {"grid": Grid(0.037, rng.choice([0, 114]), False), "prologue": (), "planar": rng.random() < 0.5}
        if is_stem(task := conv(rng, depth=(1, 4), groups=(1,), plain=True).model_copy(update=fields)):
            return task, rng.choice([c for c in kernels.candidates(task, hardware) if c.variant == "integer"]), 5e-6
    while True:
        task = conv(rng, depth=(16, 45), groups=(1,), transposed=rng.random() < 0.25, plain=True)
        task = task if rng.random() < 0.7 else dense(rng, multiple=rng.choice([1, 1, 32]))
        if ("int8" if case in _GRIDS else case) in formats_for(task):
            break
    if case in _GRIDS:
        bits, zero = _GRIDS[case]
        codings = (Coding(0.037, zero), *[None] * len(task.input_types)) * (case == "bytes")
        task = task.model_copy(update={"grid": Grid(0.037, zero, True), "prologue": (), "codings": codings})
        return task, rng.choice([c for c in kernels.candidates(task, hardware) if c.knobs.get("bits") == bits]), 5e-6
    task = with_format(task, case, hardware)
    config = rng.choice(kernels.candidates(task, hardware))
    return task, config, allowed_error(task, config, 5e-6)


def allowed_error(task, config, rounding=4e-6):
    """As a fraction of the largest output."""
    # The order of a sum decides an int16 scale's last bit, and so a few roundings.
    own = {"int16": 1e-4 if isinstance(task, Matmul) else 5e-5, "winograd16": task.least_error / 3}
    return own.get(getattr(task, "numbers", ""), rounding) + kernels.inexactness(task, config)


# name: (the variant under test, how to draw a task)
KINDS = {
    "direct": ("direct", conv),
    "direct-transposed": ("direct", lambda rng: conv(rng, transposed=True, max_stride=4)),
    "direct-dense": ("direct", dense),
    "streaming": ("streaming", lambda rng: few_rows(rng, dense(rng, multiple=3))),
    "blockwise": ("blockwise", lambda rng: blockwise(rng, rounds_input=True)),
    "blockwise-float": ("blockwise", lambda rng: blockwise(rng, rounds_input=False)),
    "dot": ("dot", lambda rng: conv(rng, depth=(4, 30), columns=(1, 6), transposed=rng.random() < 0.3)),
    "dot-dense": ("dot", dense),
    "depthwise": ("depthwise", depthwise),
    "depthwise-transposed": ("depthwise", lambda rng: depthwise(rng, transposed=True)),
    "winograd": ("winograd", lambda rng: wide_conv(rng, max_stride=1)),
    "winograd-strided": ("winograd", lambda rng: wide_conv(rng).model_copy(update={"strides": (2, 2)})),
    "winograd-transposed": ("winograd", lambda rng: wide_conv(rng, transposed=True)),
    "winograd16": ("winograd16", lambda rng: with_format(wide_conv(rng, groups=(1,)), "winograd16")),
    "exact_winograd": ("exact_winograd", quantised_3x3),
    "integer_depthwise": ("integer_depthwise", lambda rng: with_format(depthwise(rng), "int16")),
    "integer_matmul": ("integer_matmul", lambda rng: with_format(matmul(rng), "int16")),
    "integer_attention": ("integer_attention", lambda rng: with_format(attention(rng), "int16")),
    "strassen-dense": ("strassen", lambda rng: dense(rng, multiple=4, least=32)),
    "strassen-conv": ("strassen", pointwise),
    "matmul": ("matmul", matmul),
    "attention": ("attention", attention),
    "matvec": ("matvec", lambda rng: matmul(rng, **{rng.choice(["rows", "columns"]): rng.randint(1, 4)})),
    "vector_attention": ("vector_attention", lambda rng: attention(rng, rows=rng.randint(1, 4))),
    "split_attention": ("split_attention", lambda rng: attention(rng, rows=rng.randint(1, 4))),
    "split_attention-grouped": ("split_attention", grouped_attention),
    "append": ("append", append),
    "normalize": ("normalize", normalize),
    "instance_norm": ("instance_norm", instance_norm),
    "pool": ("pool", pool),
    "reduce": ("reduce", reduce),
    "resize": ("resize", resize),
    "elementwise": ("elementwise", elementwise),
    "rnn": ("recurrent", lambda rng: recurrence(rng, "rnn")),
    "gru": ("recurrent", lambda rng: recurrence(rng, "gru")),
    "lstm": ("recurrent", lambda rng: recurrence(rng, "lstm")),
}
