"""Files whose weights are quantised in blocks: right, small, and held to float32's tolerance between roundings."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import tvmflow
from tests.compiler.frontend.helpers import check_conversion, check_rewrite, operators, parse
from tvmflow import kernels
from tvmflow.compiler import frontend
from tvmflow.compiler.frontend.reference import reference_outputs
from tvmflow.evaluation.spread import rounding_rtol
from tvmflow.support.errors import InputError, UnsupportedError, VerificationError

INT4, UINT4, FLOAT8 = map(
    helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT8E4M3FN)
)


def layer(x, y, depth, filters, *, bits=4, size=32, level=0, zeros=None, groups=None, bias=False, real=np.float32):
    """A MatMulNBits node's text, and its weights."""
    rng, count = np.random.default_rng(filters), -(-depth // size)
    weights = {
        "codes": rng.integers(0, 256, (filters, count, size * bits // 8), np.uint8),
        "scales": (rng.standard_normal((filters, count)) / 2**bits / 4).astype(real),
        "zeros": {
            "packed": rng.integers(0, 256, (filters, -(-count * bits // 8)), np.uint8),
            "real": rng.uniform(0, 2**bits, (filters, count)).astype(real),
        }.get(zeros),
        "groups": None if groups is None else np.int32(groups),
        "bias": rng.standard_normal(filters).astype(real) if bias else None,
    }
    names = ", ".join("" if array is None else y + name for name, array in weights.items()).rstrip(", ")
    attributes = f"K={depth}, N={filters}, bits={bits}, block_size={size}, accuracy_level={level}"
    text = f"[{y}_layer] {y} = com.microsoft.MatMulNBits<{attributes}>({x}, {names})\n"
    return text, {y + name: array for name, array in weights.items() if array is not None}


def product(depth=96, **options):
    text, weights = layer("x", "y", depth, 10, **options)
    return parse(f"({'float16' if 'real' in options else 'float'}[2,3,{depth}] x) => (y) {{ {text} }}", **weights)


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 70, "zeros": "packed", "bias": True, "level": 4},
        {"bits": 8, "size": 16, "zeros": "packed"},
        {"bits": 2, "size": 64},
        {"zeros": "real", "real": np.float16, "bias": True},
        {"groups": np.random.default_rng(0).permutation(96) // 32, "zeros": "real", "level": 4},
    ],
    ids=lambda options: "-".join(options),
)
def test_each_form_of_a_product(options):
    assert "BlockwiseMatMul" in operators(check_conversion(product(**options)))


def test_groups_of_unequal_size_become_float_weights():
    assert operators(check_rewrite(product(groups=np.arange(96) % 5 % 3))) == ["MatMul"]


def test_what_a_product_cannot_be():
    with pytest.raises(UnsupportedError, match="bits=3"):
        frontend.import_model(product(bits=3))
    with pytest.raises(UnsupportedError, match="g_idx with packed zero points"):
        frontend.import_model(product(groups=np.arange(96) // 32, zeros="packed"))
    with pytest.raises(InputError, match="names a block that has no scale"):
        frontend.import_model(product(groups=np.arange(96)))
    text, weights = layer("x", "y", 64, 10)
    with pytest.raises(InputError, match="rows of 60 values, and has weights for 64"):
        frontend.import_model(parse(f"(float[2,60] x) => (y) {{ {text} }}", **weights))


def test_the_reference_rounds_inputs_as_onnx_runtime_does():
    feed = {"x": np.random.default_rng(0).standard_normal((2, 3, 96), np.float32)}
    exact, rounded = (reference_outputs(product(level=level), [feed])[0][0]["y"] for level in (0, 4))
    (own,) = onnxruntime.InferenceSession(product(level=4).SerializeToString()).run(None, feed)
    assert np.abs(own - rounded).max() < 1e-5 and np.abs(own - exact).max() > 1e-3
    leeway = np.abs(rounded - exact).max() / np.abs(exact).max()
    assert [rounding_rtol(product(level=level), [feed]) for level in (0, 4)] == pytest.approx([0, 3 * leeway], 1e-4)


def stored_bytes(imported):
    return sum(len(tensor.raw_data) for tensor in imported.buckets[0].model.graph.initializer)


@pytest.mark.parametrize(
    ("use", "axis", "dtype", "zero"),
    [
        ("y = MatMul(x, w)", 0, INT4, ""),
        ("t = Transpose(w) y = MatMul(x, t)", 1, UINT4, ", zero"),
        ("y = Gemm<transB=1, alpha=0.5, beta=2.0>(x, w, b)", 1, np.int8, ", zero"),
        ("y = Gather(w, i)", 1, INT4, ", zero"),
    ],
)
def test_dequantised_blocks_stay_small(use, axis, dtype, zero):
    rng, shape = np.random.default_rng(0), [(3, 200), (200, 3)][axis]
    low, high = {INT4: (-8, 8), UINT4: (0, 16), np.int8: (-128, 128)}[dtype]
    codes, zeros = (rng.integers(low, high, size).astype(dtype) for size in ([(90, 200), (200, 90)][axis], shape))
    graph = (
        f"(float[4,90] x, int64[5] i) => (y) {{ w = DequantizeLinear<axis={axis}, block_size=32>(q, s{zero}) {use} }}"
    )
    assert stored_bytes(check_conversion(parse(graph, q=codes, s=shape, zero=zeros, b=(200,)))) < 1.5 * codes.size


def test_blocks_across_the_product_are_expanded():
    graph = "(float[4,20] x) => (y) { w = DequantizeLinear<axis=1, block_size=16>(q, s) y = MatMul(x, w) }"
    codes = np.random.default_rng(0).integers(-8, 8, (20, 40)).astype(INT4)
    assert operators(check_rewrite(parse(graph, q=codes, s=(20, 3)))) == ["MatMul"]


@pytest.mark.parametrize(
    ("dtype", "shape", "scales", "zeros", "attributes"),
    [
        (np.uint8, (300, 24), (300, 3), (300, 2), "bits=4"),
        (np.uint8, (300, 40), (300, 3), None, "bits=8"),
        (INT4, (40, 300, 3), (3, 300, 3), (3, 300, 3), "gather_axis=1, quantize_axis=0"),
        (UINT4, (320, 33), (20, 33), None, "quantize_axis=0"),
        (FLOAT8, (300, 40), (1, 3), None, "quantize_axis=-1"),
    ],
)
def test_a_table_stays_small(dtype, shape, scales, zeros, attributes):
    rng = np.random.default_rng(0)
    codes, points = (rng.integers(0, 256, size).astype(dtype) for size in (shape, zeros or 1))
    node = f"GatherBlockQuantized<block_size=16, {attributes}>(q, i, s{', zero' * bool(zeros)})"
    imported = check_conversion(
        parse(f"(int64[2,5] i) => (y) {{ y = com.microsoft.{node} }}", q=codes, s=scales, zero=points)
    )
    assert stored_bytes(imported) < 2.1 * codes.size


def network(real=np.float32):
    """Two layers that round their inputs, and one that does not."""
    options = {"real": real, "level": 4}
    layers = [layer("x", "a", 256, 192, **options), layer("t", "b", 192, 128, bias=True, **options)]
    (first, second, third), weights = zip(*layers, layer("b", "y", 128, 64, zeros="packed", real=real), strict=True)
    kind = "float" if real is np.float32 else "float16"
    graph = f"({kind}[n,256] x) => ({kind}[n,64] y) {{ {first} t = Tanh(a) {second} {third} }}"
    return parse(graph, **weights[0], **weights[1], **weights[2])


def test_a_build_packs_the_weights_once_for_all_sizes(caplog):
    built = tvmflow.compile(network(), dims={"n": [1]}, threads=2)
    assert built.manifest.general and built.manifest.verification.passed and not caplog.text
    assert built.manifest.weights_bytes < 0.7 * (256 * 192 + 192 * 128 + 128 * 64)
    x = np.random.default_rng(0).standard_normal((9, 256), np.float32)
    together, alone = built.run({"x": x})["y"], built.run({"x": x[4:5]})["y"]
    np.testing.assert_allclose(together[4:5], alone, atol=1e-5)


@pytest.mark.parametrize("real", [np.float32, np.float16])
def test_a_fault_below_the_inputs_rounding_is_caught(real, monkeypatch):
    pack = kernels.pack

    def wrongly(task, config, hardware, weights):
        if "256>192" in task.summary:
            weights = [weights[0], weights[1] * np.float32(1.002), *weights[2:]]
        return pack(task, config, hardware, weights)

    options = {"dims": {"n": [1]}, "general": False, "threads": 1}
    assert tvmflow.compile(network(real), **options).manifest.verification.passed
    monkeypatch.setattr(kernels, "pack", wrongly)
    monkeypatch.setattr("tvmflow.ops.verified.failure.diagnose", lambda *_: None)
    with pytest.raises(VerificationError, match="in the piece that ends at the Tanh"):
        tvmflow.compile(network(real), **options)


def test_a_product_in_a_branch_keeps_its_input():
    text, weights = layer("x", "z", 64, 8, level=4)
    branches = f"then_branch = a () => (z) {{ {text} }}, else_branch = b () => (z) {{ z = MatMul(x, w) }}"
    model = parse(f"(float[3,64] x) => (y) {{ y = If<{branches}>(yes) }}", yes=True, w=(64, 8), **weights)
    (node,) = check_conversion(model).buckets[0].model.graph.node
    assert not onnx.helper.get_node_attr_value(node, "rounds_input")
