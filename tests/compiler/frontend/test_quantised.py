"""Quantised models as ONNX Runtime's quantiser writes them, and what their looser tolerance must still catch."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import tvmflow
from tests.compiler.frontend.helpers import check_rewrite, operators, parse
from tvmflow import kernels
from tvmflow.compiler import frontend
from tvmflow.compiler.frontend.reference import reference_outputs
from tvmflow.support.errors import VerificationError

CNN = parse(
    """(float[4,3,8,8] x) => (float[4,10] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b1) b = LeakyRelu(a) c = Conv(b, w2) d = Sigmoid(c) e = Mul(d, b) f = Add(e, a)
        both = Concat<axis=1>(f, b) pooled = AveragePool<kernel_shape=[3,3], strides=[2,2]>(both)
        mean = GlobalAveragePool(pooled) flat = Flatten(mean) y = Gemm<transB=1>(flat, w3, b3)
    }""",
    opset=18,
    w1=(8, 3, 3, 3),
    b1=(8,),
    w2=(8, 8, 1, 1),
    w3=(10, 16),
    b3=(10,),
)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(frontend.import_model(CNN).buckets[0].samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize(("form", "marker"), [("dynamic", "ConvInteger"), ("QDQ", "Conv"), ("QOperator", "QGemm")])
def test_each_form_of_onnx_runtimes_quantiser(tmp_path, form, marker):
    onnx.save(CNN, source := tmp_path / "float.onnx")
    path, unsigned = tmp_path / "quantised.onnx", quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=unsigned)
    else:
        types = {"activation_type": unsigned, "weight_type": unsigned, "per_channel": True}
        quantization.quantize_static(source, path, Calibration(), quantization.QuantFormat[form], **types)
    imported = check_rewrite(path)
    assert marker in {node.op_type for node in imported.original.graph.node}
    casts = [node for node in imported.buckets[0].model.graph.node if node.op_type == "Cast"]
    assert not casts, "the activations stay in float32, which has the fast kernels"


def test_fused_dynamic_products():
    weights = np.random.default_rng(0).integers(0, 256, (8, 5), np.uint8)
    graph = "(float[3,8] x) => (y) { y = com.microsoft.DynamicQuantizeMatMul(x, w, scale, zero, b) }"
    check_rewrite(parse(graph, w=weights, scale=(5,), zero=np.uint8([1, 2, 3, 4, 128]), b=(5,)))


@pytest.mark.parametrize("zero", ["", ", , zero"])
def test_the_reference_does_not_saturate_on_signed_weights(zero):
    weights, x = np.full((64, 32), 127, np.int8), np.full((2, 64), 255, np.uint8)
    model = parse(f"(uint8[2,64] x) => (y) {{ y = MatMulInteger(x, w{zero}) }}", w=weights, zero=np.int8(-1))
    (outputs,), source = reference_outputs(model, [{"x": x}])
    assert source == "onnxruntime" and (outputs["y"] == 64 * 255 * (128 if zero else 127)).all()


def test_an_integer_convolution_is_exact_where_float32_is_not():
    weights = np.random.default_rng(0).integers(200, 256, (2, 300, 3, 3), np.uint8)
    imported = check_rewrite(parse("(uint8[1,300,3,3] x) => (y) { y = ConvInteger(x, w) }", w=weights))
    assert imported.buckets[0].expected[0]["y"].min() > 2**24 and operators(imported).count("Conv") == 1


def requantising(scale=1.0):
    """Four layers, each rounded to 8 bits. `scale` spoils the one that is 48 wide."""
    sizes, layers, weights = [64, 64, 48, 64, 64], "", {}
    for n, shape in enumerate(pairwise(sizes)):
        weights[f"w{n}"] = np.random.default_rng(n).standard_normal(shape, np.float32) * (scale if n == 1 else 1) / 4
        layers += f"""[layer{n}] a{n} = MatMul(x{n}, w{n}) b{n} = Tanh(a{n})
            q{n}, s{n}, z{n} = DynamicQuantizeLinear(b{n}) x{n + 1} = DequantizeLinear(q{n}, s{n}, z{n})\n"""
    return parse(f"(float[1024,64] x0) => (x4) {{ {layers} }}", **weights)


def test_a_fault_that_hides_within_the_rounding_tolerance_is_caught(monkeypatch):
    good = tvmflow.compile(requantising(), threads=1)
    (check,) = good.manifest.verification.outputs
    assert 1e-3 < check.relative_error <= check.rtol
    for sample in good.samples():
        (spoilt,), _ = reference_outputs(requantising(1.0005), [sample.inputs])
        assert np.abs(spoilt["x4"] - sample.expected["x4"]).max() < check.allowed

    pack = kernels.pack

    def pack_wrongly(task, config, hardware, weights):
        spoil = bool(weights) and task.summary.endswith("64>48")
        return pack(task, config, hardware, [weight * np.float32(1.0005) for weight in weights] if spoil else weights)

    monkeypatch.setattr(kernels, "pack", pack_wrongly)
    with pytest.raises(VerificationError, match=r"MatMul node 'layer1'.*a kernel is at fault"):
        tvmflow.compile(requantising(), threads=1)


@pytest.mark.parametrize(("opset", "dtype"), [(13, np.uint8), (11, np.int8)])
def test_a_quantised_softmax(opset, dtype):
    node = f"com.microsoft.QLinearSoftmax<axis=1, opset={opset}>(x, a, a_zero, b, b_zero)"
    scales = {"a": np.float32(0.05), "a_zero": dtype(3), "b": np.float32(1 / 256), "b_zero": dtype(np.iinfo(dtype).min)}
    check_rewrite(parse(f"({dtype.__name__}[2,5,4] x) => (y) {{ y = {node} }}", **scales))
