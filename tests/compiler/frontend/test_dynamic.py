"""What cleaning learns of a model's open dimensions, and what it leaves to a run."""

import numpy as np
import pytest

import tvmflow
from tests.compiler.frontend.helpers import parse
from tests.compiler.frontend.interpreter import RefusedError, interpret
from tests.models import assert_matches
from tvmflow import InputError
from tvmflow.compiler.frontend import import_model
from tvmflow.compiler.frontend.clean import clean
from tvmflow.compiler.frontend.dynamic import clean_dynamic
from tvmflow.compiler.frontend.reference import reference_outputs
from tvmflow.compiler.frontend.rules import RULES
from tvmflow.compiler.sizes import MAX, bounds, hint


def floats(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def shapes(graph):
    return [str(list(value.shape)) for value in graph.inputs]


def operators(graph):
    return [node.op for node in graph.nodes]


def check(model, *samples, **options):
    """Cleaned for the first sample, it is right for all."""
    graph = clean_dynamic(model, samples[0], **options)
    for sample, expected in zip(samples, reference_outputs(model, samples)[0], strict=True):
        for got, wanted in zip(interpret(graph, sample), expected.values(), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-5, 1e-6, strict=True)
    return graph


def test_open_axes_are_named_and_a_name_with_two_sizes_is_two_symbols():
    model = parse("(float[n,?] x, float[n] z) => (y, w) { y = Relu(x) w = Relu(z) }")
    graph = clean_dynamic(model, floats(x=(2, 3), z=5))
    assert shapes(graph) == ["[n, x[1]]", "[z[0]]"]
    assert [hint(size) for size in graph.inputs[0].shape] == [2, 3]


def test_sizes_that_must_be_equal_become_one_expression():
    text = "(float[t] mask, float[p] past, float[n] x) => (y) { all = Concat<axis=0>(past, x) y = Mul(all, mask) }"
    graph = check(parse(text), floats(mask=7, past=5, x=2), floats(mask=3, past=0, x=3))
    assert shapes(graph) == ["[n + p]", "[p]", "[n]"]
    assert operators(graph) == ["Concat", "Mul"]


def test_a_size_that_weights_decide_is_fixed():
    graph = check(parse("(float[n,k] x) => (y) { y = MatMul(x, w) }", w=(4, 3)), floats(x=(2, 4)), floats(x=(0, 4)))
    assert shapes(graph) == ["[n, 4]"]


@pytest.mark.parametrize(
    "rows", ["rows = Slice(w, zero, n)", "s = Squeeze(n) at = Range(z, s, one) rows = Gather(w, at)"]
)
def test_a_table_of_positions_bounds_the_length(rows):
    text = f"(float[n] x) => (y) {{ n = Shape(x) {rows} y = Add(x, rows) }}"
    graph = check(parse(text, w=(12,), zero=[0], z=0, one=1), floats(x=5), floats(x=12))
    assert bounds(graph.inputs[0].shape[0]) == (0, 12)
    assert not {"Require", "ReadSizes", "Sizes"} & set(operators(graph))


@pytest.mark.parametrize("typical", [(1, 4), (4, 4), (1, 1)])
@pytest.mark.parametrize("nodes", ["s = Add(x, z) t = Tanh(s) y = Mul(t, x)", "n = Shape(z) y = Expand(x, n)"])
def test_either_of_two_axes_may_be_broadcast(nodes, typical):
    model = parse(f"(float[a] x, float[b] z) => (y) {{ {nodes} }}")
    sizes = [typical, (3, 3), (1, 1), (1, 5), (5, 1), (0, 1), (0, 0)]
    graph = check(model, *(floats(x=a, z=b) for a, b in sizes))
    with pytest.raises(RefusedError, match=r"cannot broadcast a size of 2 to 3 .*'x' has the size 2 on axis 0"):
        interpret(graph, floats(x=2, z=3))


def test_a_mask_is_stretched_to_the_scores_and_never_they_to_it():
    model = parse("(float[b,2,n,n] x, float[c,1,1,m] mask) => (y) { y = Add(x, mask) }")
    masks = [(3, 1, 1, 4), (1, 1, 1, 4), (3, 1, 1, 1)]
    graph = check(model, *(floats(x=(3, 2, 4, 4), mask=mask) for mask in masks))
    assert graph.outputs["y"].input_of("Add") is graph.inputs[0]


@pytest.mark.parametrize(("rest", "others"), [([2, 3], [4, 0]), ([-1], [4, 0, 2, 8]), ([3], [8])])
def test_a_computed_entry_of_zero_copies_the_size(rest, others):
    text = "(float[n,6] x, float[m] z) => (y) { m = Shape(z) shape = Concat<axis=0>(m, rest) y = Reshape(x, shape) }"
    check(parse(text, rest=rest), *(floats(x=(4, 6), z=m) for m in others))


def test_a_refusal_names_the_input_and_the_sizes_that_fit():
    model = parse("(float[n] x) => (y) { y = Reshape(x, shape) }", shape=[-1, 6])
    graph = check(model, floats(x=12), floats(x=42))
    with pytest.raises(RefusedError, match=r"Reshape.*'x' has the size 13 on axis 0\). A multiple of 6 fits"):
        interpret(graph, floats(x=13))


def test_ranges_bound_fix_and_step():
    model = parse("(float[n,?] x, float[n,?] z) => (y) { y = Concat<axis=0>(x, z) }")
    sample = floats(x=(3, 40), z=(3, 40))
    graph = clean_dynamic(model, sample, {"n": (2, 2, 1), "z[1]": (4, 18, 4)})
    assert shapes(graph) == ["[2, z[1]]"] * 2
    assert (bounds(length := graph.inputs[0].shape[1]), hint(length)) == ((4, 16), 16)
    interpret(graph, floats(x=(2, 8), z=(2, 8)))
    with pytest.raises(RefusedError, match="in steps of 4, not 9"):
        interpret(graph, floats(x=(2, 9), z=(2, 9)))
    with pytest.raises(InputError, match="did you mean"):
        clean_dynamic(model, sample, {"m": (1, 2, 1)})


def test_a_range_that_the_model_cannot_take_is_refused():
    with pytest.raises(InputError):
        clean_dynamic(parse("(float[k] x) => (y) { y = MatMul(x, w) }", w=(4, 3)), floats(x=4), {"k": (5, 9, 1)})


def test_a_rule_that_needs_a_number_costs_only_that_dimension(monkeypatch, caplog):
    monkeypatch.setitem(RULES, "Relu", lambda g, x: x * float(len(range(x.shape[1]))))
    graph = clean_dynamic(parse("(float[n,k] x) => (y) { y = Relu(x) }"), floats(x=(2, 3)))
    assert shapes(graph) == ["[n, 3]"]
    assert "'k' can only be 3" in caplog.text


def test_an_unknown_operator_is_refused_without_a_warning(caplog):
    with pytest.raises(InputError, match="not supported"):
        clean_dynamic(parse("(float[n] x) => (y) { y = local.Unknown(x) }"), floats(x=2))
    assert not caplog.text


def test_an_exporters_chain_for_pads_leaves_no_nodes():
    text = """(float[b,n] x) => (y) {
        n = Shape<start=1>(x)  wide = Sub(n, one)  given = Concat<axis=0>(zero, wide)
        rest = ConstantOfShape<value=int64[1]{0}>(two)  all = Concat<axis=0>(given, rest)
        pairs = Reshape(all, square)  turned = Slice(pairs, last, first, zero, last)  sides = Transpose(turned)
        flat = Reshape(sides, last)  pads = Cast<to=7>(flat)  y = Pad(x, pads) }"""
    model = parse(text, one=[1], zero=[0], two=[2], square=[-1, 2], last=[-1], first=[-(2**63) + 1])
    graph = check(model, floats(x=(2, 5)), floats(x=(1, 1)), ranges={"n": (1, MAX, 1)})
    assert operators(graph) == ["Embed"]
    assert str(graph.outputs["y"].shape) == "(b, 2 * n - 1)"


def test_a_shape_from_an_input_is_read_and_keeps_its_known_entries():
    text = "(float[n] x, int64[1] k) => (y) { shape = Concat<axis=0>(k, rest) y = Reshape(x, shape) }"
    samples = [floats(x=24) | {"k": np.array([k])} for k in (3, 12, 1)]
    graph = check(parse(text, rest=[-1, 2]), *samples)
    assert (hint(graph.outputs["y"].shape[0]), graph.outputs["y"].shape[2]) == (3, 2)
    with pytest.raises(RefusedError, match="cannot arrange 24 elements"):
        interpret(graph, floats(x=24) | {"k": np.array([5])})


def test_a_slice_takes_its_bounds_and_its_step_from_inputs():
    model = parse("(float[n] x, int64[1] a, int64[1] b, int64[1] s) => (y) { y = Slice(x, a, b, zero, s) }", zero=[0])
    cases = [(1, 6, 2), (-1, -(2**63), -1), (5, 1, -3), (2, 2**63 - 1, 1), (4, 2, 1), (-99, 3, 7)]
    check(model, *(floats(x=7) | dict(zip("abs", np.array(case)[:, None], strict=True)) for case in cases))


def test_a_size_that_data_decide_is_typically_the_samples_and_is_read_once():
    text = """(float[n] x) => (y) {
        a = Greater(x, zero)  b = Greater(x, zero)  i = NonZero(a)  j = NonZero(b)  y = Add(i, j) }"""
    sample = floats(x=20)
    graph = clean_dynamic(parse(text, zero=np.float32(0)), sample)
    assert operators(graph).count("ReadSizes") == 1
    assert hint(graph.outputs["y"].shape[1]) == (sample["x"] > 0).sum()


def test_an_index_into_an_open_axis_is_checked_by_the_run():
    model = parse("(float[n] x, int64[k] i) => (y) { y = Gather(x, i) }")
    graph = check(model, floats(x=4) | {"i": np.array([3, -4])}, floats(x=9) | {"i": np.array([8])})
    assert not graph.index_ranges
    with pytest.raises(RefusedError, match=r"'i' holds the index 3, outside -3\.\.2"):
        interpret(graph, floats(x=3) | {"i": np.array([3])})
    with pytest.raises(RefusedError, match="on an empty axis"):
        interpret(graph, floats(x=0) | {"i": np.array([0])})


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceProd"])
def test_an_axis_of_no_elements_may_lie_beside_an_open_one(op):
    text = f"(float[n,0] past, float[n,2] x) => (y, z) {{ y = Concat<axis=1>(past, x) z = {op}(past, axes) }}"
    model = parse(text, axes=[1])
    check(model, floats(past=(3, 0), x=(3, 2)), floats(past=(1, 0), x=(1, 2)))
    assert not clean(model, {"past": (3, 0), "x": (3, 2)}).nodes


def test_seeded_samples_are_drawn_until_a_model_with_run_time_sizes_takes_them():
    text = "(float[6] x, int64[1] k) => (y) { n = Sub(k, three) ones = ConstantOfShape(n) y = Concat<axis=0>(x, ones) }"
    (bucket,) = import_model(parse(text, three=[3])).buckets
    assert all(sample["k"] >= 3 for sample in bucket.samples)


def test_a_cache_may_be_empty_in_a_bucket_and_an_input_may_be_an_output():
    text = """(float[n,4] x, float[past,4] cache) => (y, all, x) {
        all = Concat<axis=0>(cache, x)  keys = Transpose(all)  scores = MatMul(x, keys)  y = MatMul(scores, all) }"""
    compiled = tvmflow.compile(model := parse(text), dims={"n": 3, "past": 0}, threads=1)
    for n, past in [(3, 0), (2, 0), (1, 5)]:
        assert_matches(compiled.run(inputs := floats(x=(n, 4), cache=(past, 4))), model, inputs)
