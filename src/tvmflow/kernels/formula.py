"""Element-wise programs: the prologues, epilogues and chains that tasks carry."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tvmflow.kernels import tir, vector_math
from tvmflow.kernels.code import Code
from tvmflow.kernels.quantiser import Quantiser
from tvmflow.kernels.task import Array
from tvmflow.kernels.tir import Expr
from tvmflow.kernels.vector_math import libm


class Term(NamedTuple):
    """One step of a formula. `args` number earlier terms; the last term is the result.

    The leaves are "x" (the value being finished), "const", and the task's "tensor" or per-"channel"
    operand number `value`. An empty formula leaves x as it is.
    """

    op: str
    args: tuple[int, ...] = ()
    value: float = 0.0


Formula = tuple[Term, ...]

APPROXIMATED = ("exp", "erf", "tanh", "sigmoid", "log", "softplus", "sin", "cos")
# As the `value` of those, it asks for the C library's result; of "mul", for a product that is rounded before any sum.
STRICT = 1.0


class _Operation(NamedTuple):
    reference: Callable[..., Array]  # (value, *arguments)
    emit: Callable[..., Expr]  # (code, value, *arguments)
    instructions: int = 1


def _plain(reference: Callable[..., Array], emit: Callable[..., Expr], instructions: int = 1) -> _Operation:
    return _Operation(lambda _, *args: reference(*args), lambda _code, _, *args: emit(*args), instructions)


def _approximated(
    reference: Callable[[Array], Array], fast: Callable[[Code, Expr], Expr], in_float64: Callable[[Expr], Expr]
) -> _Operation:
    def emit(code: Code, value: float, x: Expr) -> Expr:
        return vector_math.by_lane(code, x, in_float64) if value == STRICT else fast(code, x)

    return _Operation(lambda _, x: reference(x), emit, 18)


def _softplus(x: Expr) -> Expr:
    return tir.api().Max(tir.api().const(0, "float64"), x) + libm("log1p")(libm("exp")(-libm("fabs")(x)))


def _multiply(_code: Code, value: float, a: Expr, b: Expr) -> Expr:
    product = _node("Mul")(a, b)
    return tir.rounded(product) if value == STRICT else product


def _node(kind: str) -> Callable[[Expr, Expr], Expr]:
    """TVM's operators would fold x * 0 and 0 / x, whatever x is."""
    return lambda a, b: getattr(tir.api(), kind)(a, b)


def _intrinsic(name: str) -> Callable[[Expr], Expr]:
    return lambda x: tir.api().call_llvm_pure_intrin(tir.dtype(x), name, x)


_OPERATIONS = {
    "add": _plain(np.add, _node("Add")),
    "sub": _plain(np.subtract, _node("Sub")),
    "mul": _Operation(lambda _, a, b: np.multiply(a, b), _multiply),
    "div": _plain(np.divide, _node("Div"), 6),
    "max": _plain(np.maximum, vector_math.larger, 4),
    "min": _plain(np.minimum, vector_math.smaller, 4),
    "abs": _plain(np.abs, _intrinsic("llvm.fabs")),
    "round": _plain(np.rint, _intrinsic("llvm.rint")),
    "sqrt": _plain(np.sqrt, _intrinsic("llvm.sqrt"), 10),
    "power_base": _plain(lambda x: np.where(x == -np.inf, -x, x + 0), vector_math.power_base, 3),
    "at_least": _Operation(lambda bound, x: np.maximum(x, bound), lambda _, bound, x: vector_math.at_least(x, bound)),
    "at_most": _Operation(lambda bound, x: np.minimum(x, bound), lambda _, bound, x: vector_math.at_most(x, bound)),
    "leaky_relu": _Operation(
        lambda slope, x: np.where(x < 0, x * slope, x), lambda _, slope, x: vector_math.leaky_relu(x, slope), 2
    ),
    "exp": _approximated(np.exp, vector_math.exp, libm("exp")),
    "erf": _approximated(np.vectorize(math.erf, otypes=[float]), vector_math.erf, libm("erf")),
    "tanh": _approximated(np.tanh, vector_math.tanh, libm("tanh")),
    "sigmoid": _approximated(
        lambda x: 1 / (1 + np.exp(-x)), vector_math.sigmoid, lambda x: 1.0 / (1.0 + libm("exp")(-x))
    ),
    "log": _approximated(np.log, vector_math.log, libm("log")),
    "softplus": _approximated(lambda x: np.logaddexp(0, x), vector_math.softplus, _softplus),
    "sin": _approximated(np.sin, vector_math.sin, libm("sin")),
    "cos": _approximated(np.cos, vector_math.cos, libm("cos")),
}


def operands(formula: Formula, leaf: str) -> int:
    """How many "tensor" or "channel" operands the formula reads."""
    return max((int(term.value) + 1 for term in formula if term.op == leaf), default=0)


def instructions(formula: Formula) -> int:
    return sum(_OPERATIONS[term.op].instructions if term.args else 0 for term in formula)


def evaluate(formula: Formula, x: Array, tensors: Sequence[Array] = (), channels: Sequence[Array] = ()) -> Array:
    values: list[Array] = []
    with np.errstate(all="ignore"):
        for op, args, value in formula:
            if args:
                values.append(_OPERATIONS[op].reference(value, *(values[arg] for arg in args)))
            elif op in ("tensor", "channel"):
                values.append((tensors if op == "tensor" else channels)[int(value)])
            else:
                values.append(x if op == "x" else np.asarray(value, np.float32))
    return values[-1] if values else x


def _quantiser(formula: Formula, last: int) -> tuple[Quantiser, int] | None:
    """The quantiser that ends in this term, and its input: a division, a rounding, a zero point added, a clip, and the
    zero point taken off again."""
    terms = [formula[last]]
    for op in ("sub", "at_most", "at_least", "add", "round"):
        if terms[-1].op != op:
            return None
        terms.append(formula[terms[-1].args[0]])
    sub, at_most, at_least, add, rounding, before = terms
    zero = formula[add.args[1]]
    if zero.op != "const" or formula[sub.args[1]] != zero or not (zero.value.is_integer() and abs(zero.value) < 2**20):
        return None
    divides = before.op == "div" and formula[before.args[1]].op == "const"
    step, source = (formula[before.args[1]].value, before.args[0]) if divides else (1.0, rounding.args[0])
    quantiser = Quantiser(step, at_least.value - zero.value, at_most.value - zero.value)
    return (quantiser, source) if quantiser.is_valid else None


class LastQuantiser(NamedTuple):
    # The formula up to the quantiser's input.
    before: Formula
    quantiser: Quantiser
    # What its levels are then multiplied by.
    step: float


def last_quantiser(formula: Formula) -> LastQuantiser | None:
    """The one whose levels, or their multiples, are the formula's result."""
    if not formula:
        return None
    op, args, _ = formula[-1]
    scales = op == "mul" and formula[args[1]].op == "const" and formula[args[1]].value > 0
    found = _quantiser(formula, args[0] if scales else len(formula) - 1)
    return found and LastQuantiser(formula[: found[1] + 1], found[0], formula[args[1]].value if scales else 1.0)


def emit(code: Code, formula: Formula, x: Expr, operand: Callable[[str, int], Expr] | None = None) -> Expr:
    """Code for the formula on the vector `x`. `operand(leaf, number)` loads a vector of the same width."""
    values: list[Expr] = []
    for number, (op, args, value) in enumerate(formula):
        if found := _quantiser(formula, number):  # LLVM drops the terms that it stands for
            result = found[0].emit(code, values[found[1]])
        elif args:
            result = _OPERATIONS[op].emit(code, value, *(values[arg] for arg in args))
        elif op in ("tensor", "channel"):
            assert operand
            result = operand(op, int(value))
        else:
            result = x if op == "x" else vector_math.like(x, value)
        # A product used once stays unnamed, so that TVM contracts it with the sum that follows.
        once = sum(term.args.count(len(values)) for term in formula) <= 1
        values.append(result if once and op == "mul" else code.let(result))
    return values[-1] if values else x


def text(formula: Formula, x: str = "x") -> str:
    """The formula as a line of assignments."""
    names: list[str] = []
    lines: list[str] = []
    for op, args, value in formula:
        if args:
            takes_value = op in ("at_least", "at_most", "leaky_relu")
            shown = [*(names[arg] for arg in args), *([f"{value:g}"] if takes_value else [])]
            names.append(f"t{len(lines)}")
            lines.append(f"{names[-1]} = {op}({', '.join(shown)})")
        else:
            names.append({"x": x, "const": f"{value:g}"}.get(op, f"{op}{value:g}"))
    return "; ".join(lines)
