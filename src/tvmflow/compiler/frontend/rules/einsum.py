"""Einsum as matrix products, which have the fast kernels."""

import math
from collections.abc import Sequence

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.registry import rule
from tvmflow.compiler.frontend.shapes import with_size
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim, is_static


@rule("Einsum")
def einsum(g: Graph, *operands: Value, equation: str) -> Value:
    if not all(is_static(*x.shape) for x in operands):
        return _in_pairs(g, operands, equation.replace(" ", ""))
    kept = g.keep("Einsum", *operands, equation=equation)
    terms, arrow, result = equation.replace(" ", "").partition("->")
    if len(operands) != 2 or not arrow or kept.is_constant:
        return kept
    (a, b), out = operands, _labels(result, kept.rank)
    left, right = map(_labels, terms.split(","), (a.rank, b.rank))
    sizes = dict(zip(left, a.shape, strict=True))
    is_product = (
        all(len(set(labels)) == len(labels) for labels in (left, right))
        and set(left) ^ set(right) <= set(out)
        and all(sizes.setdefault(label, size) == size for label, size in zip(right, b.shape, strict=True))
    )
    return _product(a, left, b, right, out) if is_product else kept  # or a diagonal, a plain sum or a broadcast


def _in_pairs(g: Graph, operands: Sequence[Value], equation: str) -> Value:
    """Any equation, for sizes that only a run knows."""
    given, arrow, result = equation.partition("->")
    terms = [_labels(term, x.rank) for term, x in zip(given.split(","), operands, strict=True)]
    spread = max((sum(label.isdigit() for label in term) for term in terms), default=0)
    if not arrow:
        result = "..." + "".join(sorted(label for label in given if label.isalpha() and given.count(label) == 1))
    out = _labels(result, len(result.replace("...", "")) + spread * ("..." in result))

    def narrowed(x: Value, labels: list[str], needed: list[str]) -> tuple[Value, list[str]]:
        while twice := next((label for label in labels if labels.count(label) > 1), None):
            pair = [axis for axis, label in enumerate(labels) if label == twice][:2]
            rest, size = [a for a in range(x.rank) if a not in pair], g.same(*(x.shape[a] for a in pair))
            square = with_size(with_size(x.transpose(*rest, *pair), -1, size), -2, size)
            x = g.keep(
                "Gather", square.reshape(*square.shape[:-2], size * size), g.iota(size) * (size + 1), axis=len(rest)
            )
            labels = [*(labels[axis] for axis in rest), twice]
        if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
            x = g.op("ReduceSum", x, summed, keepdims=0)
        return x, [label for label in labels if label in needed]

    a, left = operands[0], terms[0]
    for position, b in enumerate(operands[1:], 1):
        later = [label for term in (out, *terms[position + 1 :]) for label in term]
        a, left = narrowed(a, left, later + terms[position])
        b, right = narrowed(b, terms[position], later + left)
        for label in (label for label in left if label in right):
            here, there = left.index(label), right.index(label)
            sizes = [size for size in (a.shape[here], b.shape[there]) if size != 1] or [1]
            size = g.same(sizes[0], sizes[-1])
            a, b = _stretched(a, here, size), _stretched(b, there, size)
        labels = [label for label in dict.fromkeys(left + right) if label in later]
        a, left = _product(a, left, b, right, labels), labels
    a, left = narrowed(a, left, out)
    return a.transpose(*map(left.index, out))


def _stretched(x: Value, axis: int, size: Dim) -> Value:
    if x.shape[axis] != 1:
        return with_size(x, axis, size)
    return x.graph.op("Expand", x, [*x.shape[:axis], size, *x.shape[axis + 1 :]])


def _product(a: Value, left: list[str], b: Value, right: list[str], out: list[str]) -> Value:
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    batch = [label for label in out if label in left and label in right]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]
    summed = [label for label in left if label not in out]

    def matrices(x: Value, labels: list[str], *groups: list[str]) -> Value:
        moved = x.transpose(*(labels.index(label) for group in (batch, *groups) for label in group))
        return moved.reshape(*moved.shape[: len(batch)], *(math.prod(map(sizes.__getitem__, s)) for s in groups))

    order = batch + rows + columns
    product = matrices(a, left, rows, summed) @ matrices(b, right, summed, columns)
    return product.reshape(*(sizes[label] for label in order)).transpose(*map(order.index, out))


def _labels(term: str, rank: int) -> list[str]:
    """One for each axis. Those under an ellipsis are numbered from the last."""
    before, _, after = term.partition("...")
    return [*before, *map(str, range(rank - len(before + after), 0, -1)), *after]
