"""Targets, addresses and durations as people write them."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tvmflow.ops.job import Job
from tvmflow.support.errors import InputError
from tvmflow.targets.options import split_address
from tvmflow.targets.parsing import HOST, Spec, Tag, parse
from tvmflow.tuning import Options

names = st.from_regex(r"[a-z][a-z0-9.-]{0,8}", fullmatch=True)
processors = st.fixed_dictionaries(
    {"kind": st.just("llvm")},
    optional={
        "mtriple": st.sampled_from(["aarch64-linux-gnu", "x86_64-pc-linux-gnu"]),
        "mcpu": names,
        "mattr": st.lists(st.tuples(st.sampled_from("+-"), names).map("".join), min_size=1, max_size=4),
        "num-cores": st.integers(1, 1024),
    },
)
gpus = st.fixed_dictionaries(
    {"kind": st.just("cuda")},
    optional={"arch": st.integers(50, 121).map("sm_{}".format), "max_threads_per_block": st.integers(1, 1024)},
)


def job(**keys):
    return Job.parse({"model": "m.onnx", **keys})


@given(processors | gpus, st.randoms(), st.sampled_from(["-", "--"]), st.sampled_from([" ", " \t "]), st.booleans())
def test_every_spelling_of_a_target_means_the_same(options, random, dashes, gap, shouted):
    words = [f"{dashes}{k}={','.join(v) if k == 'mattr' else v}" for k, v in options.items() if k != "kind"]
    random.shuffle(words)
    text = gap.join(["", options["kind"], *words, ""])
    spec = parse(options)
    assert parse(text.upper() if shouted else text) == parse(json.dumps(options)) == spec
    assert parse(job(target=options).target) == spec
    assert (spec.cpu, spec.arch, spec.cores) == tuple(options.get(key) for key in ("mcpu", "arch", "num-cores"))
    assert list(spec.attributes) == options.get("mattr", [])


fragments = ["llvm", "cuda", " ", " -", "mcpu", "mattr", "arch", "host", "num-cores", "=", "+", ",", "'", "{", "/", "²"]
keys = st.sampled_from(["kind", "host", "mcpu", "mattr", "mtriple", "arch", "num-cores", "keys"])
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(fragments)
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=5)
documents = st.builds(
    lambda kind, rest: {"kind": kind} | rest, st.sampled_from(fragments[:2]), st.dictionaries(keys, values)
)


@given(st.text() | st.lists(st.sampled_from(fragments)).map("".join) | documents | documents.map(json.dumps) | values)
def test_any_target_is_taken_or_refused_as_bad_input(target):
    with suppress(InputError):
        assert isinstance(parse(job(target=target).target), Spec | Tag)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (" Host ", HOST),
        ("llvm -mcpu core-avx2", Spec("llvm", cpu="core-avx2")),
        (
            "llvm -device=arm_cpu -keys=arm_cpu,cpu -model=bcm2711 -target=arm64-linux-gnu -mattr=+neon -mattr=-sve",
            Spec("llvm", triple="aarch64-linux-gnu", attributes=("+neon", "-sve")),
        ),
        ("cuda -arch=sm_90a -libs=cudnn,cublas", Spec("cuda", arch="sm_90a", ignored=("libs",))),
        ("cuda --host='llvm -mcpu=haswell'", Spec("cuda", host=Spec("llvm", cpu="haswell"))),
        ("NVIDIA/nvidia-a100", Tag("nvidia/nvidia-a100")),
    ],
)
def test_the_strings_of_old_scripts(text, meant):
    assert parse(text) == meant


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "lvm"}, "--target: .*did you mean 'llvm'"),
        ({"target": "opencl"}, "builds for host, llvm and cuda"),
        ({"target": "llvm -mcup=znver3"}, "no option 'mcup'; did you mean 'mcpu'"),
        ({"target": "llvm -mcpu=a -mcpu=b"}, "-mcpu twice"),
        ({"target": "llvm -mcpu="}, "must be a name"),
        ({"target": "llvm -mattr=neon"}, r"such as \+neon"),
        ({"target": "llvm -mtriple=armv7l-linux-gnueabihf"}, "not for 'armv7l"),
        ({"target": "llvm -num-cores=0"}, "from 1 to 1024"),
        ({"target": "cuda -arch=80"}, "such as sm_80"),
        ({"target": "{'kind': 'llvm'}"}, "not valid JSON"),
        ({"cc": " "}, "--cc: the command is empty"),
        ({"rpc": "board"}, "--rpc: 'board' is not HOST:PORT"),
        ({"rpc": "board:65536"}, "is not HOST:PORT"),
        ({"rpc_tracker": "lab:9190"}, "needs --rpc-key"),
        ({"rpc_key": "pi"}, "needs --rpc-tracker or --rpc"),
        ({"rpc": "a:1", "rpc_tracker": "b:2", "rpc_key": "pi"}, "not both"),
        ({"rpc": "a:1", "rpc_key": "pi -timeout=1"}, "one word"),
    ],
)
def test_a_bad_option_is_explained(keys, message):
    with pytest.raises(InputError, match=message):
        job(**keys)


def test_devices_are_listed_once_each():
    where = job(rpc=["a:1, [::1]:9090", "a:1"]).where
    assert [split_address(address) for address in where.rpc] == [("a", 1), ("::1", 9090)]


@given(st.integers(0, 10**6), st.integers(0, 3), st.sampled_from(["", " "]), st.booleans())
def test_a_duration_is_the_same_in_every_unit(digits, places, gap, shouted):
    number = f"{digits / 10**places:.{places}f}"
    for unit, seconds in {"ms": 1e-3, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600}.items():
        text = f"{gap}{number}{gap}{unit.upper() if shouted else unit}"
        assert job(budget=text).budget == Options(budget=text).budget == pytest.approx(float(number) * seconds)


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59), st.sampled_from(["", " "]))
def test_the_parts_of_a_duration_add_up(hours, minutes, seconds, gap):
    assert Options(budget=f"{hours}h{gap}{minutes}m{gap}{seconds}s").budget == 3600 * hours + 60 * minutes + seconds


@given(st.text("0123456789.-+e smhinaf٣", max_size=8) | st.floats() | st.booleans() | st.just("9" * 400))
def test_any_duration_is_finite_or_refused(value):
    with suppress(ValidationError):
        assert 0 <= Options(budget=value).budget < float("inf") and not isinstance(value, bool)
