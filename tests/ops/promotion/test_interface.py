"""What one bundle's callers would lose to another, on made-up manifests."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tvmflow.ops.promotion.interface import lacking
from tvmflow_runtime.general import General, Output, Range
from tvmflow_runtime.manifest import Port, Schedule
from tvmflow_runtime.state import State


def manifest(sizes=(16, 64), inputs=None, outputs=None, general=None, width=8, source="a", most=None, state=()):
    def ports(named, width):
        shapes = tuple((size, width) for size in sizes)
        return tuple(Port(**{"name": name, "dtype": "float32", "shapes": shapes} | named[name]) for name in named)

    sides = {"inputs": ports(inputs or {"x": {}}, 8), "outputs": ports(outputs or {"y": {}}, width)}
    buckets = [Schedule(arena_bytes=0, calls=(), index_ranges={"x": (0, most * n)} if most else {}) for n in sizes]
    return SimpleNamespace(
        **sides,
        given_inputs=sides["inputs"],
        buckets=buckets,
        general=general,
        source_sha256=source,
        state=state,
        step_inputs=(),
    )


def general(span, dim="n", width=8, guards=()):
    shapes = {"inputs": ((dim, 8),), "outputs": (Output(shape=(dim, width)),)}
    return General(ranges={dim: span}, **shapes, guards=guards, tables=(), scratch=(), sizes=())


@pytest.mark.parametrize(
    ("changes", "lost"),
    [
        ({"sizes": (64, 16, 1)}, ()),
        ({"sizes": (64,)}, ("x=16x8",)),
        ({"sizes": (64,), "general": general(Range(least=1, most=64))}, ()),
        ({"sizes": (64,), "general": general(Range(least=17, most=64))}, ("x=16x8",)),
        ({"inputs": {"image": {}}}, ("the input 'x'", "calls without the input 'image'")),
        ({"inputs": {"x": {}, "mask": {}}}, ("calls without the input 'mask'",)),
        ({"inputs": {"x": {"dtype": "float16"}}}, ("the input 'x' as float32",)),
        ({"inputs": {"x": {"fixed": (3,)}}}, ("'x' with other values than [3]",)),
        ({"outputs": {"z": {}, "y": {}}}, ()),
        ({"outputs": {"z": {}}}, ("the output 'y'",)),
        ({"outputs": {"y": {"dtype": "int64"}}}, ("the output 'y' as float32",)),
        ({"width": 4}, ("the output y=16x8", "the output y=64x8")),
    ],
)
def test_what_callers_would_lose(changes, lost):
    assert lacking(manifest(), manifest(**changes)) == lost


def test_inputs_count_by_name_and_indices_by_their_range():
    def with_ids(most, source):
        return manifest(inputs={"ids": {"index_range": (0, most)}}, source=source)

    assert lacking(with_ids(99, "a"), with_ids(49, "b")) == ("'ids' with indices 0..99",)
    assert not lacking(with_ids(49, "b"), with_ids(99, "a"))
    assert lacking(manifest((4,), most=2), manifest((4,), most=1, source="b")) == ("'x' with indices 0..8",)
    mask = {"shapes": ((16,), (64,))}
    assert not lacking(manifest(inputs={"x": {}, "mask": mask}), manifest(inputs={"mask": mask, "x": {}}))
    assert lacking(manifest(inputs={"x": {}, "mask": mask}), manifest()) == ("the input 'mask'",)


small = st.integers(1, 6)
ranges = st.builds(lambda least, more, step: Range(least=least, most=least + more, step=step), small, small, small)


@given(ranges, ranges, st.lists(small, max_size=4))
def test_a_general_build_is_kept_only_if_all_its_sizes_are(old, new, buckets):
    lost = lacking(manifest((64,), general=general(old)), manifest((64, *buckets), general=general(new, "batch")))
    assert (not lost) == (set(old.sizes) <= {*new.sizes, *buckets})


def test_a_general_build_is_lost_to_a_shorter_range_a_guard_or_another_output():
    span, even = Range(least=1, most=100_000), (("n", ["*", ["//", "n", 2], 2]),)
    whole, guarded = manifest(general=general(span)), manifest(general=general(span, guards=even))
    for other in (manifest(), manifest(general=general(Range(least=1, most=99_999))), guarded):
        assert lacking(whole, other) == ("x=(n, 8) with n from 1 to 100000",) and not lacking(other, whole)
    assert lacking(whole, manifest(general=general(span, width=4))) == ("the output y=1x8",)


def test_a_streams_callers_need_the_same_state():
    streaming = manifest(state=(State(output="y", input="x", start=()),))
    assert lacking(streaming, manifest()) == ("streams with the state y=x",)
    assert lacking(manifest(), streaming) == lacking(streaming, streaming) == ()
