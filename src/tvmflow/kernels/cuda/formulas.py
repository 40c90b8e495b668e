"""A task's element-wise formulas in CUDA C++."""

from collections.abc import Callable

import numpy as np

from tvmflow.kernels.formula import STRICT, Formula

# {0} and {1} are the arguments, {v} the term's value, and {f} the suffix of float32's functions.
_OPERATIONS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "max": "larger({0}, {1})",
    "min": "smaller({0}, {1})",
    "abs": "fabsf({0})",
    "round": "rintf({0})",
    "sqrt": "sqrtf({0})",
    "power_base": "{0} == -INFINITE ? INFINITE : {0} + 0.0f",
    "at_least": "{0} < {v} ? {v} : {0}",
    "at_most": "{0} > {v} ? {v} : {0}",
    "leaky_relu": "{0} < 0 ? {0} * {v} : {0}",
}
_FUNCTIONS = {name: f"{name}{{f}}({{0}})" for name in ("exp", "erf", "tanh", "log", "sin", "cos")} | {
    "sigmoid": "1 / (1 + exp{f}(-{0}))",
    "softplus": "({0} < 0 ? 0 : {0}) + log1p{f}(exp{f}(-fabs{f}({0})))",
}


def literal(value: float) -> str:
    with np.errstate(over="ignore"):
        number = np.float32(value)
    return f"({float(number):.9e}f)" if np.isfinite(number) else f"__int_as_float({number.view(np.int32)})"


def statements(formula: Formula, operand: Callable[[str, int], str] | None = None) -> str:
    """They replace the variable `x` by the formula's result. `operand(leaf, number)` reads a value."""
    lines = []
    for number, (op, args, value) in enumerate(formula):
        names = [f"t{arg}" for arg in args]
        if op in ("tensor", "channel"):
            assert operand
            text = operand(op, int(value))
        elif not args:
            text = "x" if op == "x" else literal(value)
        elif op in _FUNCTIONS and value == STRICT:
            text = _FUNCTIONS[op].format(f"double({names[0]})", f="")
        elif op == "mul" and value == STRICT:
            text = "__fmul_rn({}, {})".format(*names)
        else:
            text = (_OPERATIONS | _FUNCTIONS)[op].format(*names, v=literal(value), f="f")
        lines.append(f"float t{number} = {text};")
    return "\n".join([*lines, f"x = t{len(lines) - 1};"]) if lines else ""
