"""Element-wise functions on float32 vectors, which need no library call for usual values. All propagate NaN."""

import math
import operator
from collections.abc import Callable, Sequence

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code
from tvmflow.kernels.tir import Expr

# Minimax fits, lowest power first, each within 1e-7 (relative) on its range.
_EXP = (1.0, 0.999999707, 0.499991495, 0.166676362, 0.0418979321, 0.0082903143)  # |x| <= ln(2) / 2
_EXP_ZERO, _EXP_INFINITE = -104.5, 89.5
ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_ERF_LIMIT = 3.9
_ERF_TOP = (1.12837915, 0.189667537, 0.0526681789, 0.00373837716, 0.000285062989, 2.06646901e-06)
_ERF_BOTTOM = (1.0, 0.501421259, 0.113819254, 0.0149143392, 0.00115738388, 3.8270018e-05)
_TANH_LIMIT = 9.0
_TANH_TOP = (0.999999979, 0.133810269, 0.00349558959, 2.06091047e-05, 1.33546892e-08)
_TANH_BOTTOM = (1.0, 0.467143425, 0.0258769878, 0.000328563714, 7.77657035e-07)
# ln(2) in two parts, the first short enough that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_ATANH = tuple(1 / (2 * n + 1) for n in range(8))  # atanh(s) / s in powers of s * s, for |s| <= 1 / 3
_SIN = (1.0, -0.166666597, 0.00833307859, -0.000198106907, 2.60831598e-06)  # sin(x) / x likewise, for |x| <= pi / 2
# pi in parts whose products with the number of half turns are exact, for angles up to the limit.
_PI_PARTS = (3.140625, 0.0009670257568359375, 6.2771141529083251953e-07, 1.2154201256553420762e-10)
_ANGLE_LIMIT = 12000.0
_ROOT_OF_HALF_BITS = 0x3F3504F3


def libm(name: str) -> Callable[[Expr], Expr]:
    return lambda x: tir.api().call_pure_extern("float64", name, x)


def by_lane(code: Code, x: Expr, in_float64: Callable[[Expr], Expr]) -> Expr:
    cells = code.local(tir.lanes(x))
    cells.store(x)
    with code.loop(tir.lanes(x)) as lane:
        (cells + lane).store(in_float64(cells.read(lane).astype("float64")).astype("float32"))
    return cells.load(tir.lanes(x))


def _bits(x: Expr) -> Expr:
    return tir.api().reinterpret(tir.vector_type("int32", tir.lanes(x)), x)


def _whole(x: Expr, value: int) -> Expr:
    return tir.splat(tir.api().IntImm("int32", value), tir.lanes(x))


def like(x: Expr, value: float) -> Expr:
    return tir.splat(value, tir.lanes(x))


def at_least(x: Expr, bound: float) -> Expr:
    return tir.api().Max(like(x, bound), x)  # an unordered comparison gives the second operand


def at_most(x: Expr, bound: float) -> Expr:
    return tir.api().Min(like(x, bound), x)


def larger(a: Expr, b: Expr) -> Expr:
    return tir.api().call_llvm_pure_intrin(tir.dtype(a), "llvm.maximum", a, b)


def smaller(a: Expr, b: Expr) -> Expr:
    return tir.api().call_llvm_pure_intrin(tir.dtype(a), "llvm.minimum", a, b)


def _or_nan(result: Expr, value: Expr) -> Expr:
    """NaN where `value` is: all bits set make one."""
    api, integers = tir.api(), tir.vector_type("int32", tir.lanes(value))
    ones, zeros = (tir.splat(api.IntImm("int32", bits), tir.lanes(value)) for bits in (-1, 0))
    return api.reinterpret(
        tir.dtype(value), api.reinterpret(integers, result) | api.Select(api.isnan(value), ones, zeros)
    )


def running_max(total: Expr, value: Expr) -> Expr:
    """Cheaper than `larger` on x86, since it does not order the zeros."""
    return _or_nan(tir.api().Max(value, total), value)


def running_min(total: Expr, value: Expr) -> Expr:
    return _or_nan(tir.api().Min(value, total), value)


def power_base(x: Expr) -> Expr:
    """Lets square roots stand for a fractional power, which is positive for -inf and for -0."""
    return tir.api().Select(x <= like(x, -math.inf), like(x, math.inf), tir.api().Add(x, like(x, 0)))


def leaky_relu(x: Expr, slope: float) -> Expr:
    scaled = tir.api().Mul(x, like(x, slope))
    return tir.api().Max(scaled, x) if 0 < slope <= 1 else tir.api().Select(x < like(x, 0), scaled, x)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = tir.fma(total, x, coefficient)
    return total


def exp(code: Code, x: Expr) -> Expr:
    select, x = tir.api().Select, code.let(x)
    negative = x < like(x, 0)
    bias = code.let(select(negative, like(x, ROUNDER + 151), like(x, ROUNDER + 126)))
    factor = select(negative, like(x, 2.0**-24), like(x, 2))
    mantissa, power = _exp_parts(code, at_most(at_least(x, _EXP_ZERO), _EXP_INFINITE), bias, 1)
    return mantissa * factor * power


def exp_up_to_one(code: Code, x: Expr) -> Expr:
    """For x <= 0."""
    mantissa, power = _exp_parts(code, at_least(x, _EXP_ZERO), like(x, ROUNDER + 151), 2.0**-24)
    return mantissa * power


def flushed_exp(code: Code, x: Expr) -> Expr:
    """Zero in place of a denormal result, for sums that could not show one and would be slowed by it."""
    mantissa, power = _exp_parts(code, at_most(at_least(x, -87.5), _EXP_INFINITE), like(x, ROUNDER + 126), 2)
    return mantissa * power


def _exp_parts(code: Code, x: Expr, rounder: Expr, scale: float) -> tuple[Expr, Expr]:
    """With x = n ln(2) + r: scale * exp(r), and the float whose exponent field is n + rounder - ROUNDER.

    The callers' clamps give the fields of zero and of infinity.
    """
    api, integers = tir.api(), tir.vector_type("int32", tir.lanes(x))
    x = code.let(x)
    biased = code.let(tir.fma(x, 1 / math.log(2), rounder))
    n = code.let(biased - rounder)
    r = code.let(tir.fma(n, -_LN2_LOW, tir.fma(n, -_LN2_HIGH, x)))
    exponent = api.reinterpret(integers, biased) << tir.splat(api.IntImm("int32", 23), tir.lanes(x))
    return _polynomial(r, [scale * c for c in _EXP]), api.reinterpret(tir.dtype(x), exponent)


def _odd_rational(code: Code, x: Expr, limit: float, top: Sequence[float], bottom: Sequence[float]) -> Expr:
    x = code.let(at_most(at_least(x, -limit), limit))
    square = code.let(x * x)
    # The last clamp matters: 1 + erf(x) and 1 - tanh(x) must not change sign.
    return at_most(at_least(x * _polynomial(square, top) / _polynomial(square, bottom), -1), 1)


def erf(code: Code, x: Expr) -> Expr:
    return _odd_rational(code, x, _ERF_LIMIT, _ERF_TOP, _ERF_BOTTOM)


def tanh(code: Code, x: Expr) -> Expr:
    return _odd_rational(code, x, _TANH_LIMIT, _TANH_TOP, _TANH_BOTTOM)


def sigmoid(code: Code, x: Expr) -> Expr:
    return like(x, 1) / (like(x, 1) + flushed_exp(code, like(x, 0) - x))


def _log_of_one_plus(code: Code, x: Expr, terms: int) -> Expr:
    """For -1/2 <= x <= 1, as 2 atanh(x / (2 + x))."""
    x = code.let(x)
    twice = code.let(x / tir.fma(x, 0.5, 1))
    return twice * _polynomial(code.let(twice * twice), [c / 4**n for n, c in enumerate(_ATANH[:terms])])


def log(code: Code, x: Expr) -> Expr:
    api, x = tir.api(), code.let(x)
    is_denormal = x < like(x, 2.0**-126)
    bits = code.let(_bits(api.Select(is_denormal, x * like(x, 2.0**24), x)))
    exponent = code.let((bits - _whole(x, _ROOT_OF_HALF_BITS)) >> _whole(x, 23))
    mantissa = api.reinterpret(tir.dtype(x), bits - (exponent << _whole(x, 23)))
    power = exponent.astype(tir.dtype(x)) - api.Select(is_denormal, like(x, 24), like(x, 0))
    result = tir.fma(power, math.log(2), _log_of_one_plus(code, mantissa - like(x, 1), 5))
    result = api.Select(x < like(x, math.inf), result, x)
    return api.Select(x <= like(x, 0), api.Select(x < like(x, 0), like(x, math.nan), like(x, -math.inf)), result)


def softplus(code: Code, x: Expr) -> Expr:
    x = code.let(x)
    small = exp_up_to_one(code, like(x, 0) - _magnitude(x))
    return at_least(x, 0) + _log_of_one_plus(code, small, len(_ATANH))


def _magnitude(x: Expr) -> Expr:
    return tir.api().call_llvm_pure_intrin(tir.dtype(x), "llvm.fabs", x)


def _wave(code: Code, x: Expr, name: str, lead: float) -> Expr:
    """sin(x + lead * pi). Large angles, which are rare, are left to the C library."""
    api, x = tir.api(), code.let(x)
    biased = code.let(tir.fma(x, 1 / math.pi, lead) + like(x, ROUNDER))
    turns, rest = code.let(biased - like(x, ROUNDER) - like(x, lead)), x
    for part in _PI_PARTS:
        rest = code.let(tir.fma(turns, -part, rest))
    unsigned = rest * _polynomial(code.let(rest * rest), _SIN)
    result = code.variable(api.reinterpret(tir.dtype(x), _bits(unsigned) ^ (_bits(biased) << _whole(x, 31))))
    # As integers, so that a NaN cannot hide a large angle.
    largest = api.reinterpret("float32", across(code, _bits(_magnitude(x)), api.Max))
    with code.when(api.Not(largest < tir.splat(_ANGLE_LIMIT, 1))):
        result.set(by_lane(code, x, libm(name)))
    return result.get()


def sin(code: Code, x: Expr) -> Expr:
    return _wave(code, x, "sin", 0)


def cos(code: Code, x: Expr) -> Expr:
    return _wave(code, x, "cos", 0.5)


def sums_of(code: Code, vectors: Sequence[Expr]) -> Expr:
    """The sum of each vector's lanes, side by side. There are at most as many vectors as lanes."""
    count, width = len(vectors), tir.lanes(vectors[0])
    if count & (count - 1) or count == 1:
        totals = [across(code, vector, operator.add) for vector in vectors]
        return code.let(tir.pick(totals, range(count))) if count > 1 else totals[0]
    # Neighbours are added in pairs, so each sum's terms stay together and in order.
    while len(vectors) > 1 or width > count:
        pairs = [vectors[at : at + 2] for at in range(0, len(vectors), 2)]
        total = width * len(pairs[0])
        vectors = [code.let(tir.pick(p, range(0, total, 2)) + tir.pick(p, range(1, total, 2))) for p in pairs]
        width = total // 2
    return vectors[0]


def across(code: Code, vector: Expr, combine: Callable[[Expr, Expr], Expr]) -> Expr:
    """Reduce a vector's lanes to a scalar."""
    vector, width = code.let(vector), tir.lanes(vector)
    if width == 1:
        return vector
    half = width // 2
    total = across(code, combine(tir.narrow(vector, half), tir.pick([vector], range(half, 2 * half))), combine)
    return code.let(combine(total, tir.pick([vector], [width - 1]))) if width % 2 else total
