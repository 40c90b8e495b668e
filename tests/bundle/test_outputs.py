"""No command replaces a file that it did not write, and each replaces its own earlier output whole."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import tvm

import tvmflow
from tests import models
from tests.flows.conftest import cli, tiny  # noqa: F401
from tests.records.samples import record
from tvmflow import InputError, records
from tvmflow.bundle import placing
from tvmflow.export import export
from tvmflow_runtime import files
from tvmflow_runtime.files import sha256_of
from tvmflow_runtime.manifest import Manifest

# ruff: noqa: F811


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rewritten(folder: Path, changes: dict[str, bytes]) -> Path:
    """The same bundle with other or further files."""
    manifest = Manifest.read(folder)
    for name, content in changes.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    digests = {name: sha256_of(folder / name) for name in changes}
    replace(manifest, files=manifest.files | digests).write(folder)
    return folder


@pytest.mark.parametrize("command", ["compile", "optimize"])
def test_a_models_own_weights_are_found_before_any_work(cli, tiny, tmp_path, home, command):
    onnx.save(onnx.load(tiny), tiny, save_as_external_data=True, location="weights.bin")
    before = contents(tmp_path)
    status, _, err = cli(command, tiny, "--out", ".")
    assert status == 2 and "weights.bin would be replaced" in err
    with pytest.raises(InputError, match=r"weights\.bin would be replaced"):
        tvmflow.compile(tiny, out=tmp_path)
    assert contents(tmp_path) == before and not (home / "store/models").exists()


@pytest.mark.parametrize("name", ["manifest.json", "records.jsonl", "original/model.onnx", "original"])
def test_a_users_file_is_not_replaced_by_a_bundles(encoder, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"format_version": 1}')
    for attempt in (placing.check, lambda out: placing.place(encoder.folder, out)):
        with pytest.raises(InputError, match=name):
            attempt(tmp_path)
    assert contents(tmp_path) == {name: b'{"format_version": 1}'}


def test_a_bundle_replaces_an_earlier_one_whole_and_nothing_else(encoder, folder):
    rewritten(folder, {"weights.bin": b"other", "gone/part.bin": b"stale", "edited.txt": b"ours"})
    theirs = {"notes.txt": b"mine", "original/notes.txt": b"mine", "edited.txt": b"now mine"}
    for name, content in theirs.items():
        (folder / name).write_bytes(content)
    placing.place(encoder.folder, folder)
    assert contents(folder) == contents(encoder.folder) | theirs and not (folder / "gone").exists()

    (folder / "weights.bin").write_bytes(b"a model's, saved over the bundle's")
    with pytest.raises(InputError, match=r"weights\.bin .* has changed since"):
        placing.place(encoder.folder, folder)


def test_a_replacement_that_was_cut_short_is_made_good(encoder, folder, tmp_path, monkeypatch):
    other = rewritten(Path(shutil.copytree(folder, tmp_path / "other")), {"weights.bin": b"other", "more": b""})
    replace = Path.replace

    def interrupted(draft, path):
        if path.name == "manifest.json":
            raise KeyboardInterrupt
        return replace(draft, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        placing.place(other, folder)
    assert (folder / "weights.bin").read_bytes() == b"other"
    placing.place(encoder.folder, folder)
    assert contents(folder) == contents(encoder.folder)


def test_an_earlier_bundles_log_may_be_an_input_only_if_none_of_it_is_lost(encoder, folder):
    log = folder / "records.jsonl"
    placing.place(encoder.folder, folder, [log])
    with pytest.raises(InputError, match="is an input"):
        placing.check(folder, [log], searches=True)
    rewritten(folder, {log.name: record().to_line().encode()})
    for given in (log, folder):
        with pytest.raises(InputError, match="is an input"):
            placing.place(encoder.folder, folder, [given])
    assert list(records.read(log)) == [record()]


@pytest.mark.parametrize("name", ["a.so", "a.tar", "a.json", "a.params", "a.txt"])
def test_an_export_replaces_only_an_earlier_export(encoder, tmp_path, name):
    first = export(encoder.folder, path := tmp_path / name).stat().st_ino
    assert export(encoder.folder, path).stat().st_ino != first
    theirs = {
        "a.so": (encoder.folder / "lib.so").read_bytes(),
        "a.params": bytes(tvm.runtime.save_param_dict({"w": np.ones(3, "float32")})),
    }
    path.write_bytes(content := theirs.get(name, b'{"kernels": "mine"}'))
    with pytest.raises(InputError, match="is not an earlier export"):
        export(encoder.folder, path)
    assert contents(tmp_path) == {name: content}


def test_a_slim_export_replaces_a_slim_one_and_no_export_harms_a_whole_bundle(encoder, folder, tmp_path):
    slim = export(encoder.folder, tmp_path / "slim", "slim")
    expected = contents(slim) | {"notes.txt": b"mine"}
    rewritten(slim, {"weights.bin": b"other", "stale": b""}).joinpath("notes.txt").write_text("mine")
    assert contents(export(encoder.folder, slim, "slim")) == expected
    for out, form, message in ((folder, "slim", "whole bundle"), (folder / "graph.json", None, "file of the bundle")):
        with pytest.raises(InputError, match=message):
            export(encoder.folder, out, form)
    files.check(folder)


def test_run_replaces_only_its_own_outputs(cli, encoder):
    for name in ("x.npz", "expected.npz"):
        np.savez(name, **models.encoder_inputs())
    before = contents(Path())
    for outputs, message in (("./x.npz", "input"), ("expected.npz", "not the output of an earlier run")):
        status, _, err = cli("run", encoder.folder, "--inputs", "x.npz", "--outputs", outputs)
        assert status == 2 and message in err and contents(Path()) == before
    assert [cli("run", encoder.folder, "--inputs", "x.npz", "--outputs", "y.npz").status for _ in "12"] == [0, 0]


def test_a_log_replaces_only_a_log_and_none_is_cut_to_its_winners(cli, folder):
    records.write("logs/all.jsonl", [record(0), record(1, 0.5)])
    records.write("mine.jsonl", [record(2), record(3, failure="build_error")])
    Path("notes.json").write_text('{"cut off": ')
    before = contents(Path())
    outs = ("logs/all.jsonl", "mine.jsonl", "notes.json")
    for log, out in [("logs/all.jsonl",) * 2, *(("logs", out) for out in outs)]:
        assert cli("records", "pick-best", log, "-o", out).status == 2
    with pytest.raises(InputError, match="file of the bundle"):
        records.write(folder / "records.jsonl", [record()])
    assert contents(Path()) == before
    assert [cli("records", "pick-best", "logs", "-o", "logs/best.jsonl").status for _ in "12"] == [0, 0]
    assert list(records.read("logs/best.jsonl")) == [record(1, 0.5)]
