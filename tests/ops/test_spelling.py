"""Every spelling works everywhere, and messages use the one that was given."""

import json

import pytest

from tests.flows.conftest import cli  # noqa: F401
from tests.flows.models import vocoder
from tvmflow.ops.job import Job
from tvmflow.ops.job_file import load_jobs
from tvmflow.ops.spelling import FLAGS, FORM, KEYS, Spelling
from tvmflow.support.errors import InputError

SPELLINGS = {
    "shape": [
        {"x": [1, 3, 8], "my mask": [1, 8]},
        ["x=1,3,8", "my mask=1x8"],
        "x=1,3,8 'my mask'=1,8",
        "x=1, 3, 8; my mask=1, 8",
        "x=(1, 3, 8)\nmy mask=[1, 8]",
        "--shape x=1,3,8 --shape 'my mask'=1,8",
        '{"x": [1, 3, 8], "my mask": "1x8"}',
    ],
    "dim": [
        {"n": [4, 8], "m": 2},
        ["n=4,8", "m=2"],
        "n=4,8 m=2",
        "n=4, 8, m=2",
        "n=4 n=8 m=2",
        '{"n": [4, 8], "m": 2}',
    ],
    "state": [{"hn": "h", "cn": "c"}, ["hn=h", "cn=c"], "hn=h cn=c", "hn=h, cn=c", "--state hn=h --state cn=c"],
    "dim_range": [
        ["n=1:9", "x[2]=4:64:4"],
        {"n": "1:9", "x[2]": "4:64:4"},
        {"n": [1, 9.0], "x[2]": [4, 64, 4]},
        [{"n": "1:9"}, "x[2]=4:64:4"],
        "n=1:9 x[2]=4:64:4",
        '{"n": [1, 9], "x[2]": "4:64:4"}',
    ],
}


@pytest.mark.parametrize("key", SPELLINGS)
def test_every_spelling_works_as_a_flag_a_key_and_a_field(key, tmp_path):
    from pydantic import TypeAdapter

    from tvmflow.cli.options import jobs_from
    from tvmflow.flows.form import JobForm, values

    model = "s3://bucket/net.onnx"
    meant = Job(model=model, **{key: SPELLINGS[key][0]})
    assert len(getattr(meant, key)) == 2
    for given in [*SPELLINGS[key], values(meant)[key]]:
        (tmp_path / "job.yaml").write_text(json.dumps({"model": model, key: given}))
        submitted = TypeAdapter(JobForm).validate_python({"model": model, key: given, "name": ""})
        assert load_jobs(tmp_path / "job.yaml") == [submitted] == [meant], given
        if isinstance(given, str):
            assert jobs_from([model], None, {key: [given]}) == [meant]


@pytest.mark.parametrize(
    ("message", "as_keys", "as_fields"),
    [
        ("give it with --sample", "give it with 'sample'", 'give it with "Sample"'),
        ("--ops: no task (see --rpc-key).", "'ops': no task (see 'rpc_key').", '"Ops": no task (see "Rpc Key").'),
        (
            "add --shape x=N,3 --shape 'a b'=N,N,... --dim n=N, with a size",
            "add `shape: x=N,3 'a b'=N,N,...` `dim: n=N`, with a size",
            'add `x=N,3 \'a b\'=N,N,...` in "Shape" `n=N` in "Dim", with a size',
        ),
        *((text, text, text) for text in ("run `tvmflow bench --inputs x --threads 1`", "set --prefect-port")),
        *((text, text, text) for text in ("no input '--name' in a--out/--seed", "tvmflow compile a --sample b")),
    ],
)
def test_a_message_is_rewritten(message, as_keys, as_fields):
    assert [spelling.rewrite(message) for spelling in (FLAGS, KEYS, FORM)] == [message, as_keys, as_fields]


def test_a_wrong_value_is_named_as_it_was_given():
    job = {"model": "a", "opt_level": 9, "trials": -1}
    for spelling, places in {
        FLAGS: ["--opt-level", "--trials"],
        KEYS: ["opt_level", "trials"],
        FORM: ["Opt Level", "Trials"],
        Spelling("keys", frozenset({"trials"})): ["opt_level", "--trials"],
    }.items():
        with pytest.raises(InputError) as error:
            Job.parse(job, spelling=spelling)
        assert [fault.partition(":")[0] for fault in str(error.value).split("; ")] == places


def test_a_command_advises_in_the_terms_of_its_job(cli, tmp_path):  # noqa: F811
    vocoder(tmp_path / "open.onnx", length="n")
    (tmp_path / "job.yaml").write_text("{model: open.onnx, general: false}")
    assert "add `dim: n=N`," in cli("tasks", "--job=job.yaml").err
    assert "add --dim n=N," in cli("tasks", "open.onnx", "--no-general").err
    assert "error: --ops: no task" in cli("tasks", "--job=job.yaml", "--dim=n=4", "--ops=softmax").err
