"""Which models count as new weights of another."""

import numpy as np
import pytest

from tests import models
from tvmflow.ops.promotion.architecture import computed_otherwise

BODY = "e = Gather(t, x) h = MatMul(e, w) r = Reshape(h, s) y = Softmax<axis = 1>(r)"
BRANCH = "y = If(c) <then_branch = a() => (float p) {{ p = {}(w) }}, else_branch = b() => (float q) {{ q = Abs(w) }}>"


def model(body=BODY, outputs="float[n, 4] y", **weights):
    weights = {"t": (10, 4), "w": (4, 4), "v": (4, 4), "s": np.array([2, 4])} | weights
    return models.parse(f"net(int64[n] x, bool c) => ({outputs}) {{ {body} }}", **weights)


@pytest.mark.parametrize(
    "other",
    [
        model(w=models.normal(4, 4, seed=9)),
        model(t=(12, 4)),
        model("y = Softmax<axis = 1>(r) " + BODY.partition(" y =")[0]),
        model(BODY.replace("r = ", "flat = ").replace("(r)", "(flat)")),
        model("u = Identity(v) " + BODY.replace(", w)", ", u)")),
        model("k = Shape(w) " + BODY.replace(", s)", ", k)")),
        model(BODY + " z = Relu(y)", "float[n, 4] z, float[n, 4] y"),
    ],
)
def test_weights_names_and_further_outputs_do_not_count(other):
    assert computed_otherwise(model(), other) == ()


@pytest.mark.parametrize(
    "other",
    [
        model(BODY.replace("Softmax", "LogSoftmax")),
        model(BODY.replace("axis = 1", "axis = 0")),
        model(BODY.replace("(e, w)", "(w, e)")),
        model(BODY.replace("h = MatMul(e, w)", "g = MatMul(e, v) h = MatMul(g, w)")),
        model(t=(10, 8), w=(8, 4)),
    ],
)
def test_layers_their_wiring_and_their_widths_do(other):
    assert computed_otherwise(model(), other) == ("y",)


def test_so_do_those_of_a_branch():
    relu = model(BRANCH.format("Relu"))
    assert computed_otherwise(relu, model(BRANCH.format("Relu"), w=models.normal(4, 4, seed=9))) == ()
    assert computed_otherwise(relu, model(BRANCH.format("Neg"))) == ("y",)
