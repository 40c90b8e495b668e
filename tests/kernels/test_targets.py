"""Each family's default for other vector units, judged by its assembly."""

import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import pytest

from tests.kernels.random_tasks import BIAS, EPILOGUES, PROLOGUES
from tvmflow import kernels, targets
from tvmflow.kernels.attention import Attention
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.elementwise import Elementwise
from tvmflow.kernels.formats import with_format
from tvmflow.kernels.formula import Term
from tvmflow.kernels.instance_norm import InstanceNorm
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.normalize import Normalize
from tvmflow.kernels.pool import Pool
from tvmflow.kernels.quantising import Grid
from tvmflow.kernels.recurrent import Recurrence
from tvmflow.kernels.reduce import Reduce
from tvmflow.kernels.resize import Resize
from tvmflow.kernels.task import Access
from tvmflow.support import isolation


class Unit(NamedTuple):
    target: str
    registers: int
    # Patterns of instructions.
    arithmetic: str
    multiply_add: str
    full_width: str
    spill: str
    reload: str


def x86(cpu, registers, vector):
    return Unit(
        f"llvm -mtriple=x86_64-linux-gnu -mcpu={cpu}",
        registers,
        arithmetic=r"\sv(fn?m(add|sub)\d+|add|sub|mul|div|max|min)[ps]s\s",
        multiply_add=r"\svfmadd",
        full_width=vector,
        spill=rf"{vector}\d+, -?\d*\(%rsp\)",
        reload=rf"\(%rsp\).*{vector}",
    )


UNITS = {
    "avx2": x86("haswell", 16, "%ymm"),
    "avx512": x86("skylake-avx512", 32, "%zmm"),
    "neon": Unit(
        "llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1",
        32,
        arithmetic=r"\sf(ml[as]|n?m(add|sub)|add|sub|mul|div|max\w*|min\w*|cmg[te])\s",
        multiply_add=r"\sfmla\s",
        full_width=r"\.(4s|2d)",
        spill=r"\sst\w+\s+q\d+, .*\[(sp|x29, #-)",
        reload=r"\sld\w+\s+q\d+, .*\[(sp|x29, #-)",
    ),
}
# These have other code only for fewer bits.
FLOAT_UNITS = tuple(UNITS)
UNITS |= {"avx-vnni": x86("alderlake", 16, "%ymm"), "avx512-vnni": x86("cooperlake", 32, "%zmm")}
UNITS["neon-only"] = UNITS["neon"]._replace(target="llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72")


def rows(*shape):
    return Access(shape[0] * shape[1] * shape[2], (shape[1] * shape[2], shape[2], 1))


WINDOW = {"size": (28, 28), "window": (3, 3), "pads_before": (1, 1), "pads_after": (1, 1)}
PRODUCT = {"batch": (4,), "rows": 120, "depth": 64, "columns": 128, "left": rows(4, 120, 64), "right": rows(4, 64, 128)}
ONE_ROW = PRODUCT | {"rows": 1, "columns": 512, "left": rows(4, 1, 64), "right": rows(4, 64, 512)}
IMAGE = rows(28, 28, 128)
TASKS = {
    "direct": Conv(rank=0, size=(1, 120), channels=384, filters=768),
    "winograd": Conv(rank=2, channels=128, filters=128, **WINDOW),
    "strassen": Conv(rank=0, size=(1, 240), channels=768, filters=768),
    "dot": Conv(rank=0, size=(1, 1), channels=1024, filters=512),
    "streaming": Conv(rank=0, size=(1, 1), channels=1024, filters=768),
    "depthwise": Conv(rank=2, channels=128, filters=128, groups=128, **WINDOW),
    "pool": Pool(mode="max", channels=128, size=(28, 28), output_size=(26, 26), window=(3, 3)),
    "matmul": Matmul(target=rows(4, 120, 128), **PRODUCT),
    "attention": Attention(scale=0.125, features=64, values=rows(4, 128, 64), target=rows(4, 120, 64), **PRODUCT),
    "matvec": Matmul(target=rows(4, 1, 512), **ONE_ROW),
    "vector_attention": Attention(scale=0.125, features=64, values=rows(4, 512, 64), target=rows(4, 1, 64), **ONE_ROW),
    "split_attention": Attention(scale=0.125, features=64, values=rows(4, 512, 64), target=rows(4, 1, 64), **ONE_ROW),
    "recurrent": Recurrence(
        cell="rnn", steps=50, batch=1, hidden=256, activations=((Term("x"), Term("tanh", (0,))),), initial=(False,)
    ),
    "normalize": Normalize(mode="softmax", rows=64, size=1024),
    "instance_norm": InstanceNorm(batch=1, pixels=784, channels=128, epsilon=1e-5),
    "reduce": Reduce(mode="mean", outer=1, extent=784, inner=512),
    "resize": Resize(batch=1, channels=256, size=(14, 14), output_size=(28, 28), taps=(2, 2)),
    "elementwise": Elementwise(
        shape=(28, 28, 128),
        tensors=(IMAGE,),
        constants=(Access(128, (0, 0, 1)),),
        target=IMAGE,
        steps=(*BIAS, Term("sigmoid", (2,))),
    ),
}

# The other families that multiply whole numbers.
WHOLE = {
    "winograd16": with_format(TASKS["winograd"], "winograd16"),
    "exact_winograd": TASKS["winograd"].model_copy(update={"grid": Grid(0.04, 131, True, True)}),
    "integer_depthwise": with_format(TASKS["depthwise"], "int16"),
    "integer_matmul": with_format(TASKS["matmul"], "int16"),
    "integer_attention": with_format(TASKS["attention"], "int16"),
    "blockwise": with_format(TASKS["direct"], "int4"),
}

TILED = ("direct", "winograd", "strassen", "matmul", "attention")
CASES = [(unit, family) for unit in FLOAT_UNITS for family in TASKS if unit != "avx2" or family == "direct"]


@cache
def hardware_of(unit):
    hardware = targets.hardware_for(targets.TargetOptions(target=UNITS[unit].target, threads=1))
    return replace(hardware, l1_bytes=32 << 10, l2_bytes=1 << 20, l3_bytes=32 << 20)


def _assembly(task, config, hardware):
    return str(kernels.build(task, config, hardware).inspect_source("asm"))


def assembly(unit, task, config):
    return isolation.call(_assembly, task, config, hardware_of(unit)).splitlines()


@cache
def inner_loops(unit, family):
    """Those that hold arithmetic."""
    config = next(c for c in kernels.candidates(TASKS[family], hardware_of(unit)) if c.variant == family)
    loops = innermost(assembly(unit, TASKS[family], config))
    return [loop for loop in loops if matching(UNITS[unit].arithmetic, loop)]


def innermost(lines):
    """The lines from a label to a jump back to it, where they hold no other loop."""
    labels = {line[:-1]: at for at, line in enumerate(lines) if re.fullmatch(r"\.LBB\w+:", line)}
    jumps = ((re.match(r"\s+(?:j\w+|b|b\.\w+|[ct]bn?z)\s.*(\.LBB\w+)", line), at) for at, line in enumerate(lines))
    spans = [(labels[jump[1]], at) for jump, at in jumps if jump and labels[jump[1]] < at]
    return [lines[a:b] for a, b in spans if not any(a <= c and d < b for c, d in spans)]


def matching(pattern, lines):
    return [line for line in lines if re.search(pattern, line)]


def test_every_family_is_judged():
    shipped = {name for name, f in kernels.FAMILIES.items() if f.__module__.startswith("tvmflow.") and not f.on_gpu}
    # An `append` has no arithmetic.
    assert {*TASKS, *WHOLE, "integer", "bfloat16_dot", "append"} == shipped


PRODUCTS = {
    ("avx2", "int8"): "vpmaddubsw",
    ("avx2", "int16"): "vpmaddwd",
    ("avx-vnni", "int8"): "vpdpbusd",
    ("avx-vnni", "int16"): "vpdpwssd",
    ("avx512", "int8"): "vpmaddubsw.*zmm",
    ("avx512", "int16"): "vpmaddwd.*zmm",
    ("avx512-vnni", "int8"): "vpdpbusd.*zmm",
    ("avx512-vnni", "int16"): "vpdpwssd.*zmm",
    ("avx512-vnni", "bfloat16_dot"): "vdpbf16ps.*zmm",
    ("neon", "int8"): "sdot",
    ("neon-only", "int8"): "sm(ull|lal)",
    ("neon-only", "int16"): "smlal",
}
HALVES = {(unit, name): UNITS[unit].multiply_add for unit in FLOAT_UNITS for name in ("float16", "bfloat16")}
EXTENSIONS = {r"\{vex\}\s+vpdp": "avxvnni", r"vpdp.*zmm": "avx512vnni", "bf16": "avx512bf16"}


def check_tile(name, numbers, config):
    unit, hardware = UNITS[name], hardware_of(name)
    lines = assembly(name, task := with_format(TASKS["direct"], numbers, hardware), config)
    product, sums = (PRODUCTS | HALVES)[name, numbers], config.knobs["rows"] * config.knobs["vectors"]
    loop = max(innermost(lines), key=lambda loop: len(matching(product, loop)))
    assert len(matching(product, loop)) >= 4 * sums, config
    # AVX2's tile of bytes needs 17 registers at its fullest, so one of its sums lives on the stack.
    allowed = 2 * ((name, numbers) == ("avx2", "int8"))
    assert max(len(matching(unit.spill, loop)), len(matching(unit.reload, loop))) <= allowed, config
    instructions = matching(r"^\s+[a-z{]", lines)
    used = {extension for pattern, extension in EXTENSIONS.items() if matching(pattern, instructions)}
    assert set(kernels.extensions(task, config, hardware)) == used


@pytest.mark.parametrize(("name", "numbers"), PRODUCTS | HALVES)
def test_a_format_uses_its_instruction_and_stays_in_registers(name, numbers):
    hardware = hardware_of(name)
    check_tile(name, numbers, kernels.default(with_format(TASKS["direct"], numbers, hardware), hardware))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "numbers"), PRODUCTS)
def test_the_tallest_tile_of_each_width_stays_in_registers(name, numbers):
    hardware = hardware_of(name)
    configs = kernels.candidates(with_format(TASKS["direct"], numbers, hardware), hardware)
    for config in {c.knobs["vectors"]: c for c in sorted(configs, key=lambda c: c.knobs["rows"])}.values():
        check_tile(name, numbers, config)


@pytest.mark.parametrize("name", ["avx2", pytest.param("avx512-vnni", marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", WHOLE)
def test_other_families_use_the_integer_instruction(family, name):
    config = next(c for c in kernels.candidates(WHOLE[family], hardware_of(name)) if c.variant == family)
    product = PRODUCTS[name, "int8" if family == "blockwise" else "int16"]
    assert max(len(matching(product, loop)) for loop in innermost(assembly(name, WHOLE[family], config))) >= 4


SIGNAL = {"rank": 1, "size": (1, 2000), "channels": 64, "filters": 64, "prologue": PROLOGUES[2]}
TRANSFORMED = {
    "F(4x4,3x3)": (Conv(rank=2, channels=64, filters=64, epilogue=EPILOGUES[2], **WINDOW), 4),
    "F(10,3)": (Conv(window=(1, 3), pads_before=(0, 1), epilogue=EPILOGUES[2], **SIGNAL), 10),
    "F(6,7)": (Conv(window=(1, 7), pads_before=(0, 3), epilogue=EPILOGUES[1], **SIGNAL), 6),
}


@pytest.mark.parametrize("name", ["avx512", "neon"])
@pytest.mark.parametrize("rule", TRANSFORMED)
def test_winograd_keeps_no_vector_on_the_stack(rule, name):
    unit, (task, tile) = UNITS[name], TRANSFORMED[rule]
    config = next(c for c in kernels.candidates(task, hardware_of(name)) if c.knobs.get("tile") == tile)
    lines = assembly(name, task, config)
    assert matching(unit.multiply_add, lines) and not matching(unit.spill, lines) + matching(unit.reload, lines)


@pytest.mark.parametrize(("name", "family"), CASES)
def test_inner_loops_use_whole_vectors_and_do_not_spill(name, family):
    unit, loops = UNITS[name], inner_loops(name, family)
    arithmetic = [line for loop in loops for line in matching(unit.arithmetic, loop)]
    # The rest sum a vector's lanes, or compute one weight for all of them, or for a whole span of keys.
    share = 0.8 if family == "split_attention" else 0.9
    assert len(matching(unit.full_width, arithmetic)) >= share * len(arithmetic) > 0
    for loop in loops:
        # LLVM unrolls the loop that merges a norm's statistics, which runs once for each vector of channels.
        allowed = family == "instance_norm" and len(matching(unit.arithmetic, loop)) > 100
        assert len(matching(unit.spill, loop)) <= allowed


@pytest.mark.parametrize(("name", "family"), [case for case in CASES if case[1] in TILED])
def test_products_fill_the_registers_and_never_touch_the_stack(name, family):
    unit, loops = UNITS[name], inner_loops(name, family)
    products = [loop for loop in loops if matching(unit.arithmetic, loop) == matching(unit.multiply_add, loop)]
    assert max(len(matching(unit.multiply_add, loop)) for loop in products) >= 2 * unit.registers
    for loop in products:
        assert matching(unit.arithmetic, loop) == matching(unit.full_width, matching(unit.arithmetic, loop))
        assert not matching(unit.spill, loop) + matching(unit.reload, loop)
