"""The rule for Pad, in all its modes."""

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.limits import check_size
from tvmflow.compiler.frontend.rules.movement import expanded
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.rules.slicing import cropped
from tvmflow.compiler.frontend.size_arithmetic import read_entries
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import (
    Dim,
    at_most,
    is_static,
    larger,
    smaller,
    surely_at_most,
)


@rule("Pad")
def pad(
    g: Graph, x: Value, pads: Value, value: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> Value:
    """Leaves a Pad only for a constant fill, with widths of at least zero on every axis."""
    require(mode in ("constant", "reflect", "edge", "wrap"), f"the mode {mode!r}")
    widths = np.zeros((2, x.rank), object)
    widths[:, axes.ints if axes else slice(None)] = read_entries(pads).reshape(2, -1)
    padded = [n + before + after for n, (before, after) in zip(x.shape, widths.T, strict=True)]
    check_size(padded, x.dtype)
    fill = value.reshape() if value and value.size else None
    if not (x.is_static and is_static(*padded, *widths.ravel())):
        for n in padded:
            g.require(at_most(0, n), f"{g.source} cuts off more than there is, which leaves the size {{}}", n)
        padded = [g.named(n) for n in padded]
    for axis, (before, after) in enumerate(widths.T.tolist()):
        first = larger(-before, 0)
        count = (
            g.named(larger(x.shape[axis] - first + smaller(after, 0), 0))
            if (first, smaller(after, 0)) != (0, 0)
            else x.shape[axis]
        )
        x = cropped(x, {axis: (first, count, 1)})
        if mode != "constant" and (larger(before, 0), larger(after, 0)) != (0, 0):
            x = _continued(x, axis, larger(before, 0), larger(after, 0), mode)
    if mode != "constant" or all(surely_at_most(width, 0) for width in widths.ravel()):
        return x
    if not x.size:
        return expanded(fill or g.constant(0, x.dtype), padded)
    if x.is_static and is_static(*widths.ravel()):
        return g.keep("Pad", x, widths.astype(np.int64).clip(0).ravel(), fill)
    return g.add("Embed", [x, fill], {"before": [larger(n, 0) for n in widths[0]]}, [(x.dtype, padded)])[0]


def _continued(x: Value, axis: int, before: Dim, after: Dim, mode: str) -> Value:
    """Padded along one axis with its own values."""
    g, n = x.graph, x.shape[axis]
    if is_static(n, before, after) and (x.is_static or mode == "wrap" or max(before, after) >= n):
        return g.op("Gather", x, np.pad(np.arange(n), (before, after), mode), axis=axis)  # type: ignore[call-overload]
    widest = larger(before, after)
    least = widest + 1 if mode == "reflect" else 1
    g.require(at_most(least, n), f"{g.source} needs a size of at least {{}} to pad, and gets {{}}", least, n)
    if mode == "wrap":
        return g.keep("Gather", x, g.op("Mod", g.iota(n + before + after) - before, n), axis=axis)
    if mode == "reflect":
        head, tail = (cropped(x, {axis: (first, count, -1)}) for first, count in ((before, before), (n - 2, after)))
    else:
        head, tail = (
            expanded(cropped(x, {axis: (first, 1, 1)}), [count, *[1] * (x.rank - axis - 1)])
            for first, count in ((0, before), (n - 1, after))
        )
    return g.op("Concat", head, x, tail, axis=axis)
