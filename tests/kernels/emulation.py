"""Runs the kernels of other x86 processors here. qemu has neither AVX-512 nor VNNI.

A kernel's optimised LLVM IR is kept as it is. Each x86 intrinsic in it gets a body in plain IR, written from the
instruction's documented operation, and LLVM splits the vectors to fit this machine. That proves packing, the order of
lanes and tails, but not LLVM's choice of instructions.
"""

import re
import uuid
from functools import partial

import tvm_ffi

from tvmflow import targets
from tvmflow.support import isolation


def _fields(lanes, count, element, number):
    """%aN and %bN: field N of each group of `count` in the operands %a and %b."""
    whole = f"<{lanes * count} x {element}>"
    mask = ", ".join(f"i32 {at}" for at in range(number, lanes * count, count))
    return [f"%{x}{number} = shufflevector {whole} %{x}, {whole} poison, <{lanes} x i32> <{mask}>" for x in "ab"]


def _whole_products(bits, count, extend_a, total, lanes):
    """%sum: `total` and the products of `count` fields, in 32 bits that wrap round. %b is signed."""
    narrow, wide, lines = f"<{lanes} x i{bits}>", f"<{lanes} x i32>", []
    for n in range(count):
        lines += _fields(lanes, count, f"i{bits}", n)
        lines += [f"%x{n} = {extend_a} {narrow} %a{n} to {wide}", f"%y{n} = sext {narrow} %b{n} to {wide}"]
        lines += [f"%p{n} = mul {wide} %x{n}, %y{n}", f"%s{n} = add {wide} {f'%s{n - 1}' if n else total}, %p{n}"]
    return [*lines, f"%sum = bitcast {wide} %s{count - 1} to {wide}"]


def _vpmaddubsw(lanes):
    wide = f"<{lanes} x i32>"
    return [
        *_whole_products(8, 2, "zext", "zeroinitializer", lanes)[:-1],
        f"%floored = call {wide} @llvm.smax.v{lanes}i32({wide} %s1, {wide} splat (i32 -32768))",
        f"%saturated = call {wide} @llvm.smin.v{lanes}i32({wide} %floored, {wide} splat (i32 32767))",
        f"%sum = trunc {wide} %saturated to <{lanes} x i16>",
    ]


def _vdpbf16ps(lanes):
    """Two fused multiply-adds, the odd field's first. Subnormal operands and results count as zero."""
    real, wide, lines = f"<{lanes} x float>", f"<{lanes} x i32>", []

    def flushed(name, bits):
        return [
            f"%{name}.exponent = and {wide} {bits}, splat (i32 {0xFF << 23})",
            f"%{name}.sign = and {wide} {bits}, splat (i32 {-(1 << 31)})",
            f"%{name}.tiny = icmp eq {wide} %{name}.exponent, zeroinitializer",
            f"%{name}.bits = select <{lanes} x i1> %{name}.tiny, {wide} %{name}.sign, {wide} {bits}",
            f"%{name} = bitcast {wide} %{name}.bits to {real}",
        ]

    lines += [f"%start = bitcast {real} %total to {wide}", *flushed("even", "%start")]
    for n, before, after in ((1, "even", "odd"), (0, "odd", "sum")):
        lines += _fields(lanes, 2, "bfloat", n)
        for x in (f"a{n}", f"b{n}"):
            lines += [f"%{x}.short = bitcast <{lanes} x bfloat> %{x} to <{lanes} x i16>"]
            lines += [f"%{x}.low = zext <{lanes} x i16> %{x}.short to {wide}"]
            lines += [f"%{x}.high = shl {wide} %{x}.low, splat (i32 16)", *flushed(f"{x}.real", f"%{x}.high")]
        lines += [f"%f{n} = call {real} @llvm.fma.v{lanes}f32({real} %a{n}.real, {real} %b{n}.real, {real} %{before})"]
        lines += [f"%g{n} = bitcast {real} %f{n} to {wide}", *flushed(after, f"%g{n}")]
    return lines


def _vcvtph2ps(lanes):
    """TVM never masks a lane."""
    halves = f"<{lanes} x half>"
    return [f"%h = bitcast <{lanes} x i16> %a to {halves}", f"%sum = fpext {halves} %h to <{lanes} x float>"]


# By the intrinsic's name without its instruction set and width: its operands, and its body.
_OPERATIONS = {
    "vpdpbusd": ("%total %a %b", partial(_whole_products, 8, 4, "zext", "%total")),
    "vpdpwssd": ("%total %a %b", partial(_whole_products, 16, 2, "sext", "%total")),
    "pmaddw.d": ("%a %b", partial(_whole_products, 16, 2, "sext", "zeroinitializer")),
    "pmaddubs.w": ("%a %b", _vpmaddubsw),
    "dpbf16ps": ("%total %a %b", _vdpbf16ps),
    "mask.vcvtph2ps": ("%a %kept %mask %rounding", _vcvtph2ps),
}


def _definition(declared):
    result, lanes, name, operation, kinds = declared.groups()
    names, lines = _OPERATIONS[operation]
    operands = ", ".join(map(" ".join, zip(kinds.replace(" immarg", "").split(", "), names.split(), strict=True)))
    body = "\n".join(lines(int(lanes)))
    return f"define internal {result} @{name}({operands}) #9999 {{\n{body}\nret {result} %sum\n}}"


def emulated(module):
    """A module with the same code, for this machine."""
    text = module.inspect_source("ll").replace("@llvm.x86.avx512", "@emulated.avx512")
    declaration = r"^declare (<(\d+) x \w+>) @(emulated\.\w+\.([\w.]+)\.\d+)\((.*)\).*$"
    text = re.sub(declaration, _definition, text, flags=re.MULTILINE)
    text = text.replace(" x bfloat>", " x i16>")  # without the type, LLVM would move its lanes through library calls
    # Empty assembly only orders the sums, and names registers that this machine lacks.
    text = re.sub(r'(?:tail )?call (<\d+ x i32>) asm sideeffect "", "=v,0"\((.*?)\).*', r"bitcast \2 to \1", text)
    features = ",".join(f"+{feature}" for feature in targets.host().features if "avx512" not in feature)
    here = f'"target-cpu"="x86-64" "target-features"="{features}"'
    text = re.sub(r'"target-cpu"="[^"]*" "target-features"="[^"]*"', here, text)
    text = re.sub(r'!"tvm_target", !".*"', r'!"tvm_target", !"{\\22kind\\22:\\22llvm\\22}"', text)
    path = isolation.scratch() / f"{uuid.uuid4().hex}.ll"
    path.write_text(f"{text}\nattributes #9999 = {{ {here} }}\n")
    return tvm_ffi.load_module(str(path))
