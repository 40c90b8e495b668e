"""Whole models at sizes that no bucket has, against ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmflow
from tests.models import assert_matches, normal, parse
from tvmflow import evaluation, kernels
from tvmflow.compiler import pipeline
from tvmflow.evaluation.sizes import at_every_size, by_size
from tvmflow.support.errors import InputError, VerificationError


def ints(*values):
    return np.array(values, np.int64)


DECODER = parse(
    """decoder(int64[batch, length] ids) => (float[b, n, 16] y, float[b, 16] pooled, float[b, n, 16] same) {
        shape = Shape(ids)
        n = Slice(shape, one, two)
        positions = Slice(places, zero, n, zero)
        words = Gather(table, ids)
        x = Add(words, positions)
        packed = MatMul(x, w)
        q = Reshape(packed, heads)
        queries = Transpose<perm = [0, 2, 1, 3]>(q)
        keys = Transpose<perm = [0, 2, 3, 1]>(q)
        scores = MatMul(queries, keys)
        square = Concat<axis = 0>(n, n)
        blocked = ConstantOfShape<value = float[1] {-1e9}>(square)
        causal = Trilu(blocked, first)
        masked = Add(scores, causal)
        weights = Softmax(masked)
        mixed = MatMul(weights, queries)
        joined = Transpose<perm = [0, 2, 1, 3]>(mixed)
        flat = Reshape(joined, back)
        y = LayerNormalization(flat, gain)
        pooled = ReduceMean<keepdims = 0>(y, one)
        same = Identity(y)
    }""",
    table=(50, 16),
    places=(90, 16),
    w=(16, 16),
    gain=(16,),
    heads=ints(0, 0, 2, 8),
    back=ints(0, 0, 16),
    zero=ints(0),
    one=ints(1),
    two=ints(2),
    first=np.array(1, np.int64),
)


@pytest.fixture(scope="module")
def decoder():
    return tvmflow.compile(DECODER, dims={"batch": 1, "length": 24}, threads=2)


def tokens(batch, length):
    return {"ids": np.random.default_rng(length).integers(0, 50, (batch, length))}


def test_a_transformer_runs_at_every_length_that_its_positions_allow(decoder):
    assert decoder.manifest.general.ranges["length"].most == 90
    assert {check.bucket for check in decoder.manifest.verification.outputs} == {0, 1}
    for batch, length in [(70, 90), (0, 5), *((1 + length % 3, length) for length in range(1, 91))]:
        assert_matches(decoder.run(tokens(batch, length)), DECODER, tokens(batch, length))


def test_a_bucket_still_takes_its_own_shape(decoder):
    assert [decoder.bucket_of(tokens(1, length)) for length in (24, 25)] == [0, 1]


def test_threads_may_run_different_sizes_at_once(decoder):
    feeds = [tokens(2, length) for length in (5, 80, 33, 7) * 4]
    with ThreadPoolExecutor(4) as pool:
        for outputs, inputs in zip(pool.map(decoder.run, feeds), feeds, strict=True):
            assert_matches(outputs, DECODER, inputs)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 91), "input 'ids' has the size 91 on axis 1, .* length from \\d to 90"), ((24,), r"ids=\(batch, length\)")],
)
def test_sizes_that_the_model_cannot_take_are_refused_by_name(decoder, shape, message):
    with pytest.raises(InputError, match=message):
        decoder.run({"ids": np.zeros(shape, np.int64)})


def test_any_size_is_profiled_with_its_own_work(decoder):
    def flops(length):
        (dense,) = (
            k for k in evaluation.profile(decoder, inputs=tokens(2, length), seconds=0).kernels if k.op == "dense"
        )
        return dense.gflops * dense.ms * 1e6

    assert [flops(7), flops(60)] == pytest.approx([2 * 2 * length * 16 * 16 for length in (7, 60)])


def test_benchmarks_name_a_small_the_typical_and_a_large_size(decoder):
    timed = at_every_size(decoder, lambda inputs: evaluation.benchmark(decoder, [], inputs=inputs, seconds=0.01))
    assert {name: b.shapes["ids"] for name, b in by_size(timed).items()} == {
        "small": (1, 3),
        "typical": (1, 24),
        "large": (1, 72),
    }


def test_a_sample_of_another_size_verifies_the_general_build():
    compiled = tvmflow.compile(SAME_PADDING, shapes={"x": (1, 4, 20)}, sample={"x": normal(1, 4, 33)}, threads=1)
    assert any(s.bucket == 1 and np.array_equal(s.inputs["x"], normal(1, 4, 33)) for s in compiled.samples())
    with pytest.raises(InputError, match="not among those asked for"):
        tvmflow.compile(SAME_PADDING, shapes={"x": (1, 4, 20)}, sample={"x": normal(1, 4, 33)}, general=False)


def test_a_general_build_that_nobody_asked_for_is_left_out_if_it_is_wrong(monkeypatch, caplog):
    write_script, pack = pipeline.write_script, kernels.pack

    def spoilt(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(kernels, "pack", lambda *given: [array * 2 for array in pack(*given)])
            return write_script(*arguments)

    monkeypatch.setattr(pipeline, "write_script", spoilt)
    assert tvmflow.compile(SAME_PADDING, shapes={"x": (1, 4, 20)}, threads=1).manifest.general is None
    assert "takes only its buckets' shapes, since it failed in the general build, at x=1x4x" in caplog.text
    with pytest.raises(VerificationError, match="in the general build"):
        tvmflow.compile(SAME_PADDING, shapes={"x": (1, 4, 20)}, general=True, threads=1)


def test_a_bad_token_is_refused(decoder):
    with pytest.raises(InputError, match="holds the index 50"):
        decoder.run({"ids": np.full((1, 7), 50)})


def test_an_image_network_with_strides_runs_at_odd_sizes_and_shares_its_weights():
    model = parse(
        """net(float[1, 3, h, w] x) => (float[1, 8, a, b] y) {
            stem = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, first)
            small = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(stem)
            deep = Conv<pads = [1, 1, 1, 1]>(small, second)
            both = Add(deep, small)
            y = ConvTranspose<strides = [2, 2]>(both, third)
        }""",
        first=(32, 3, 3, 3),
        second=(32, 32, 3, 3),
        third=(32, 8, 2, 2),
    )
    options = {"dims": {"h": 64, "w": 64}, "threads": 1, "opt_level": 2}
    compiled = tvmflow.compile(model, executor="graph", **options)
    assert compiled.manifest.weights_bytes == tvmflow.compile(model, general=False, **options).manifest.weights_bytes
    for h, w in [(10, 200), (200, 10), *((n, 97 - n) for n in range(20, 37))]:
        inputs = {"x": normal(1, 3, h, w)}
        assert_matches(compiled.run(inputs), model, inputs)


SAME_PADDING = parse(
    'net(float[1, 4, ?] x) => (float[1, 4, ?] y) { y = Conv<strides = [2], auto_pad = "SAME_UPPER">(x, w) }',
    w=(4, 4, 3),
)


def test_padding_follows_the_size_and_a_range_narrows_it():
    compiled = tvmflow.compile(SAME_PADDING, shapes={"x": (1, 4, 20)}, dim_range="x[2]=4:99:3", threads=1)
    for length in (4, 7, 20, 97):
        assert_matches(compiled.run({"x": normal(1, 4, length)}), SAME_PADDING, {"x": normal(1, 4, length)})
    for length in (21, 100):
        with pytest.raises(InputError, match=r"'x'.*axis 2|axis 2.*'x'"):
            compiled.run({"x": normal(1, 4, length)})


COUNTDOWN = "s = Shape<end = 1>(x) n = Squeeze(s) r = Range(n, nil, down)"


@pytest.mark.parametrize(
    "graph",
    [
        "s = Shape<end = 1>(x) c = Cast<to = 1>(s) y = Div(x, c)",
        f"{COUNTDOWN} f = Cast<to = 1>(r) c = Unsqueeze(f, one) y = Add(x, c)",
        "y = Slice(x, zero, far, zero, two)",
        "part = Slice(x, two, nine) y = Relu(part)",
    ],
    ids=["size as a number", "countdown", "every other row", "a slice that clamps"],
)
def test_what_follows_the_size(graph):
    model = _on_rows(graph)
    compiled = tvmflow.compile(model, dims={"n": 30}, general=True, threads=1)
    for rows in (0, 1, 2, 3, 9, 10, 301):
        assert_matches(compiled.run({"x": normal(rows, 4)}), model, {"x": normal(rows, 4)})


def test_a_rule_of_the_model_is_checked_and_explained():
    compiled = tvmflow.compile(model := _on_rows("y = Reshape(x, pairs)"), dims={"n": 30}, threads=1)
    assert_matches(compiled.run({"x": normal(8, 4)}), model, {"x": normal(8, 4)})
    with pytest.raises(InputError, match=r"Reshape.*'x'|'x'.*Reshape"):
        compiled.run({"x": normal(7, 4)})


def _on_rows(graph):
    constants = {"zero": ints(0), "one": ints(1), "two": ints(2), "nine": ints(9), "far": ints(1 << 40)}
    constants |= {"pairs": ints(-1, 8), "nil": np.array(0), "down": np.array(-1)}
    return parse(f"net(float[n, 4] x) => (float[a, b] y) {{ {graph} }}", **constants)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"general": True}, "needs an input with a symbolic dimension"),
        ({"dim_range": "m=1:9"}, "symbolic dimension"),
        ({"dim_range": "n=9:1"}, "is not a range such as"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(InputError, match=message):
        tvmflow.compile(parse("net(float[3] x) => (float[3] y) { y = Relu(x) }"), **options)


def test_a_window_over_two_dimensions_together():
    model = parse(
        """net(float[n, 4] a, float[m, 4] b) => (float[k, 4] y) {
            both = Concat<axis = 0>(a, b)
            window = Slice(both, start, stop)
            y = Relu(window)
        }""",
        start=ints(-300),
        stop=ints(1 << 40),
    )
    compiled = tvmflow.compile(model, dims={"n": 20, "m": 20}, general=True, threads=1)
    for n, m in ((0, 3), (150, 150), (299, 2), (5, 700)):
        inputs = {"a": normal(n, 4), "b": normal(m, 4, seed=1)}
        assert_matches(compiled.run(inputs), model, inputs)


def test_axes_that_meet_in_a_broadcast_must_agree_or_be_one():
    model = parse(
        """net(float[p, 4, q] a, float[r, 4, s] b) => (float[t, 4] y) {
            both = Add(a, b)
            padded = Pad<mode = "reflect">(both, pads)
            normed = InstanceNormalization(padded, gain, gain)
            last = Gather<axis = 2>(normed, end)
            y = Squeeze(last)
        }""",
        pads=ints(0, 0, 3, 0, 0, 3),
        gain=(4,),
        end=np.array(-1),
    )
    shapes = {"a": (2, 4, 16), "b": (2, 4, 16)}
    compiled = tvmflow.compile(model, shapes=shapes, dim_range="s=8:99", threads=1)
    with pytest.raises(InputError, match=r"input '[ab]' has the size 7\d on axis 2"):
        compiled.run({"a": normal(5, 4, 77), "b": normal(5, 4, 76)})
    for a, b in [((5, 4, 77), (5, 4, 77)), ((1, 4, 1), (5, 4, 9)), ((5, 4, 9), (1, 4, 9))]:
        inputs = {"a": normal(*a), "b": normal(*b, seed=1)}
        assert_matches(compiled.run(inputs), model, inputs)
    assert max(sample.inputs["a"].shape[2] for sample in compiled.samples()) > 16


def test_a_model_needs_no_sizes_unless_it_refuses_the_usual_ones(caplog):
    model = parse("net(float[b, 3, h, w] x) => (float[b, 3, h, w] y) { y = Tanh(x) }")
    compiled, inputs = tvmflow.compile(model, threads=1), {"x": normal(2, 3, 5, 7)}
    assert "fastest for x=1,3,224,224" in caplog.text
    assert_matches(compiled.run(inputs), model, inputs)
    with pytest.raises(InputError, match=r"add --dim b=N --dim h=N --dim w=N, with a size for each N$"):
        tvmflow.compile(model, general=False)
    narrow = parse("net(float[b, n] x) => (float[b, 2] y) { y = MatMul(x, w) }", w=(5, 2))
    with pytest.raises(InputError, match=r"add --dim b=N --dim n=N, .* A guess of x=1,128 failed"):
        tvmflow.compile(narrow)
