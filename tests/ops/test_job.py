import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from tests import CHECKOUT
from tvmflow.ops.job import Job
from tvmflow.ops.job_file import load_jobs
from tvmflow.ops.shapes import parse_dims, parse_shapes
from tvmflow.support.errors import InputError
from tvmflow.support.files import slug

YAML = "model: nets/café.onnx\nshape:\n  x: [1, 3, 8]\ninput_name: x\nbudget: 300\nrtol: 0.001\nstrategy: ga\n"
TOML = 'model = "nets/café.onnx"\nshape.x = [1, 3, 8]\ninput_name = "x"\nbudget = "5m"\nrtol = 1e-3\nstrategy = "ga"\n'
JSON = json.dumps(
    {"model": "nets/café.onnx", "shape": "x=1,3,8", "input_name": ["x"], "budget": 300, "rtol": 1e-3, "strategy": "ga"}
)


def load(folder, text, name="job.yaml", encoding="utf-8", **overrides):
    (folder / name).write_bytes(text.encode(encoding))
    return load_jobs(folder / name, overrides)


def expected(folder):
    model = folder / "nets/café.onnx"
    return [Job(model=model, shape={"x": (1, 3, 8)}, input_name=["x"], budget=300, rtol=1e-3, strategy="ga")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "text"), [("a.yml", YAML), ("a.TOML", TOML), ("a.json", JSON)], ids=lambda v: v[:6])
def test_files_as_people_save_them(tmp_path, name, text, newline, encoding):
    assert load(tmp_path, text.replace("\n", newline), name, encoding) == expected(tmp_path)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("[1, 3, 8]", "1x3x8"),
        ("[1, 3, 8]", "[1.0, 3.0, 8.0]"),
        ("[1, 3, 8]", "1, 3, 8"),
        ("[1, 3, 8]", "(1, 3, 8)"),
        ("[1, 3, 8]", "[[1, 3, 8]]"),
        ("[1, 3, 8]", "[1x3x8]"),
        ("shape:\n  x: [1, 3, 8]", "shapes: [x=1X3X8]"),
        ("300", "5m"),
        ("300", "5 MIN"),
        ("0.001", "1e-3"),
        ("input_name", "Input-Name"),
        ("model", "MODEL"),
        ("ga", "GA"),
        ("rtol", "threads:\ntarget: Host\nrtol"),
    ],
)
def test_values_as_people_type_them(tmp_path, clean, typed):
    assert load(tmp_path, YAML.replace(clean, typed)) == expected(tmp_path)


def test_names_that_look_alike_are_equal():
    assert Job(model="a.onnx", name="cafe\u0301\xa0net").name == "caf\xe9 net"


def test_names_stay_text(tmp_path):
    (job,) = load(tmp_path, "model: a.onnx\nname: no\ninput_name: [010, on]\nshape: {010: 4}\ntransfer: off")
    assert (job.name, job.input_name, job.shape, job.transfer) == ("no", ("010", "on"), {"010": ((4,),)}, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: a\nbudgte: 5", "unknown key 'budgte'; did you mean 'budget'?"),
        ("model: a\nthreads: 1\nthreads: 2", "'threads' is given twice"),
        ("model: a\nthreads: 1\nThreads: 2", "'threads' is given twice"),
        ("model: a\nthreads: two", "threads: should be a valid integer"),
        ("model: a\nshape: {x: 1x-3}", "'1x-3' is not a list of whole numbers from 0 up"),
        ("model: a\nshape: {x: [1, batch]}", "is not a list of whole numbers from 0 up"),
        ("model: a\nshape: [1, 3]", "has no name"),
        ("model: a\nmodels: [b]", "either 'model' or 'models'"),
        ("models: [x/a.onnx, y/a.onnx]", "two models are named 'a'"),
        ("models: [{model: a, threads: 2}]", "'threads' holds for a whole job"),
        ("- model: a\n- budget: 5", "job 2: no model is given"),
        ("model: a\n  budget: 5", "line 2: not valid YAML"),
        ("name:\xa0a\nmodel: a", "no-break spaces"),
        ("just words", "a job is a set of keys and values"),
        ("# nothing", "holds no job"),
        ("[" * 1000, "job.yaml"),
        ("models: &loop [*loop]", "nests deeper than the limit of 32"),
        ("- &k0 [a, a]\n" + "".join(f"- &k{n + 1} [*k{n}, *k{n}]\n" for n in range(30)), "limit of 100,000 values"),
        ("#" * (2**20 + 1), "at most 1 MiB"),
        ("models: [{model: a, wieght: 2}]", "did you mean 'weight'?"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named_on_one_line(tmp_path, text, message):
    with pytest.raises(InputError) as error:
        load(tmp_path, text)
    assert message in str(error.value) and "\n" not in str(error.value)


def test_paths_start_at_the_file(tmp_path):
    text = "models: [a.onnx, {model: 'hf://o/r/m.onnx', sample: in.npz}]\nrecords: [a.jsonl, /b.jsonl]\nout: ~/built"
    (job,) = load(tmp_path, text)
    assert [(spec.model, spec.sample) for spec in job.specs] == [
        (f"{tmp_path}/a.onnx", None),
        ("hf://o/r/m.onnx", f"{tmp_path}/in.npz"),
    ]
    assert job.records == (f"{tmp_path}/a.jsonl", "/b.jsonl")
    assert job.specs[0].out == str(Path.home() / "built/a")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- &first {model: a, threads: 2}\n- {<<: *first, model: b, threads: 3}"),
        ("a.toml", 'threads = 2\n[[jobs]]\nmodel = "a"\n[[jobs]]\nmodel = "b"\nThreads = 3'),
        ("a.json", '[{"model": "a", "threads": 2}, {"model": "b", "threads": 3}]'),
    ],
    ids=["yaml", "toml", "json"],
)
def test_lists_of_jobs_and_overrides(tmp_path, name, text):
    assert [(job.label, job.threads) for job in load(tmp_path, text, name)] == [("a", 2), ("b", 3)]
    jobs = load(tmp_path, text, name, threads="1", out="built")
    assert [(job.threads, job.out) for job in jobs] == [(1, "built/a"), (1, "built/b")]


def test_models_inherit_the_jobs_options():
    job = Job(dim="n=4", rtol=0.1, models=["a.onnx", {"model": "hf://o/Net/onnx/model.onnx", "weight": 3, "rtol": 0}])
    assert [(s.label, s.weight, s.rtol, s.dim) for s in job.specs] == [
        ("a", 1, 0.1, {"n": (4,)}),
        ("Net", 3, 0, {"n": (4,)}),
    ]
    assert Job.model_validate_json(job.model_dump_json()) == job


def test_a_job_made_in_python_raises_our_error_and_a_form_gets_pydantics():
    with pytest.raises(InputError, match=r"tvmflow\.Job: threads: should be greater"):
        Job(model="a.onnx", threads=0)
    with pytest.raises(ValidationError) as error:
        TypeAdapter(Job).validate_python({"model": "a.onnx", "threads": 0})
    assert [fault["loc"] for fault in error.value.errors()] == [("threads",)]


def test_every_choice_takes_any_letter_case_and_every_path_starts_at_the_file(tmp_path):
    (job,) = load(tmp_path, "model: a\nKernels: COMPACT\nops: Dense\nopt-level: 1\ndump_ir: mes étapes/ir")
    assert (job.kernels, job.ops, job.opt_level) == ("compact", ("dense",), 1)
    assert Path(job.dump_ir) == tmp_path / "mes étapes/ir"
    assert load(tmp_path, '{"model": "a", "cache_flush": false}', "a.json")[0].cache_flush == "off"


def test_the_vocoder_job():
    (job,) = load_jobs(CHECKOUT / "deployments/jobs/hifigan.yaml")
    assert job.threads == 1 and job.shape == {job.input_name[0]: ((1, 192, 64),)}


names = st.text("xé/=:0 ,", min_size=1).filter(lambda name: name == name.strip() and not {"=", " "} <= set(name))
extents = st.lists(st.integers(1, 10**6), min_size=1, max_size=5).map(tuple)


@given(st.dictionaries(names, st.lists(extents, min_size=1, max_size=3).map(tuple)), st.sampled_from([",", "x", ", "]))
def test_shapes_survive_every_spelling(shapes, separator):
    spelled = {name: [f"[{separator.join(map(str, shape))}]" for shape in buckets] for name, buckets in shapes.items()}
    flags = [f"{name}={text}" for name, texts in spelled.items() for text in texts]
    assert parse_shapes(flags) == parse_shapes(spelled) == parse_shapes(shapes) == shapes


@given(st.dictionaries(names, extents))
def test_dims_survive_every_spelling(dims):
    assert parse_dims([f"{name}={','.join(map(str, sizes))}" for name, sizes in dims.items()]) == dims


@given(st.text("x=019,[]() .-e\u00d7\u00b2\t", max_size=12), st.sampled_from([parse_shapes, parse_dims]))
@settings(max_examples=500)
def test_any_text_is_refused_or_gives_exactly_its_numbers(text, parse):
    try:
        (parsed,) = parse(f"n={text}").values()
    except ValueError as error:
        assert "whole numbers from 0 up" in str(error)
        return
    sizes = parsed[0] if parse is parse_shapes else parsed
    assert list(sizes) == [int(digits) for digits in re.findall("[0-9]+", text.rpartition("=")[2])]
    assert not set(text.rpartition("=")[2]) & set("-e")


@given(st.text("a./\\ é\0-"))
def test_a_slug_is_one_harmless_part_of_a_path(name):
    assert Path("a", slug(name)).parent == Path("a") and slug(name).isascii() and not slug(name).startswith(".")


def test_jobs_never_copy_their_bundles_to_one_folder(tmp_path):
    path = tmp_path / "jobs.yaml"
    path.write_text("out: built\njobs: [{model: a.onnx}, {model: b.onnx}]")
    assert [job.out for job in load_jobs(path)] == [str(tmp_path / "built" / name) for name in "ab"]
    path.write_text("out: built\njobs: [{model: a.onnx, threads: 1}, {model: a.onnx, threads: 4}]")
    with pytest.raises(InputError, match="2 bundles would be copied"):
        load_jobs(path)


def test_a_flag_overrides_each_models_own_value(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("models: [{model: a.onnx, rtol: 0.1}, {model: b.onnx, atol: 0.2}]")
    [job] = load_jobs(path, {"rtol": "0.5"})
    assert [(spec.rtol, spec.atol) for spec in job.specs] == [(0.5, None), (0.5, 0.2)]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("a/resnet.onnx", "resnet"),
        ("a/my_model.onnx", "my_model"),
        ("model.onnx", "project"),
        ("bert/../vit/model.onnx", "vit"),
        ("bert/onnx/model_quantized.onnx", "bert_quantized"),
        ("whisper/onnx/encoder_model.onnx", "whisper-encoder_model"),
        ("repository/resnet/1/model.onnx", "resnet-1"),
        ("ssd/frozen_inference_graph.pb", "ssd"),
        ("ssd/saved_model/", "ssd"),
        ("ssd/saved_model/saved_model.pb", "ssd"),
        ("ssd/export/17/", "ssd-17"),
        ("mobilenet_1.0_224/", "mobilenet_1.0_224"),
        ("s3://bucket/bert/model.onnx", "bert"),
        ("s3://bucket/model.onnx", "bucket"),
        ("hf://o/Net/onnx/model_fp16.onnx", "Net_fp16"),
        ("hf://o/Net/unet/model.onnx", "Net-unet"),
        ("hf://o/Net/onnx/encoder_model.onnx", "Net-encoder_model"),
        ("hf://o/voices/en/lessac.onnx", "lessac"),
    ],
)
def test_a_default_name_tells_models_apart(source, name, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    if source.endswith("/"):
        (project / source).mkdir(parents=True)
    assert Job(model=source).label == name
