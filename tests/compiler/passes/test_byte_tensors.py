"""Quantised tensors pass between layers as bytes, with the same results."""

import numpy as np
import pytest

import tvmflow
from tests.compiler.passes.nets import Net
from tests.compiler.passes.test_exactness import layers
from tvmflow.compiler.frontend.reference import reference_outputs


def quantised(net, x, step, zero):
    return net.DequantizeLinear(net.QuantizeLinear(x, step, zero), step, zero)


def layer(net, x, channels, filters, window):
    """Steps are powers of two, so that every sum is exact."""
    whole = net.rng.integers(-3, 4, (filters, channels, window, window)).astype(np.int8)
    return net.Conv(x, net.DequantizeLinear(whole, 2.0**-4, np.int8(0)), pads=[window // 2] * 4)


def block(zero, size, also_out=False):
    net = Net()
    x = quantised(net, net.input(1, 3, *size), 2.0**-5, zero)
    wide = quantised(net, layer(net, x, 3, 38, 3), 2.0**-5, zero)
    narrow = quantised(net, net.Relu(layer(net, wide, 38, 16, 1)), 2.0**-5, zero)
    total = quantised(net, net.Add(quantised(net, layer(net, narrow, 16, 38, 1), 2.0**-6, zero), wide), 2.0**-4, zero)
    return net.model(layer(net, total, 38, 5, 1), *[wide] * also_out)


def stored(model):
    return [(task.input_types[0].dtype, task.output_type.dtype) for task in layers(model)]


def test_only_what_layers_alone_read_is_kept_as_bytes():
    real, byte = "float32", "uint8"
    assert stored(block(np.uint8(9), (6, 7))) == [(real, byte), (byte, byte), (byte, byte), (byte, real)]
    assert stored(block(np.uint8(9), (6, 7), True)) == [(real, real), (real, byte), (byte, byte), (byte, real)]


@pytest.mark.parametrize(("zero", "size"), [(np.uint8(131), (9, 11)), (np.int8(-7), ("height", "width"))])
def test_bytes_give_the_same_results(zero, size):
    model, rng = block(zero, size), np.random.default_rng(0)
    shapes = [(9, 11), (2, 30)] if "width" in size else [size]
    feeds = [{"x0": 3 * rng.standard_normal((1, 3, *shape), np.float32)} for shape in shapes]
    built = tvmflow.compile(model, sample=feeds[0], threads=2, kernels="compact")
    for feed, expected in zip(feeds, reference_outputs(model, feeds)[0], strict=True):
        np.testing.assert_array_equal(*built.run(feed).values(), *expected.values())
