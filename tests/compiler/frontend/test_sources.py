import gzip
import hashlib
import io
import itertools
import os
import pickle
import random
import threading
import zipfile
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.compiler.frontend.helpers import check_rewrite, parse
from tvmflow import store
from tvmflow.compiler import frontend
from tvmflow.support.errors import InputError

DENSE = parse("(float[2,32] x) => (float[2,32] y) { y = MatMul(x, w) }", w=(32, 32))


def checkpoint() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


def save_with_external_data(folder: Path) -> Path:
    copy = onnx.ModelProto.FromString(DENSE.SerializeToString())
    onnx.save(copy, folder / "model.onnx", save_as_external_data=True, location="model.data")
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (DENSE.SerializeToString()[:900], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>404</html>", "web page"),
        (checkpoint(), "torch.onnx.export"),
        (b'\x10\0\0\0\0\0\0\0{"weight":{}}', "safetensors"),
        (gzip.compress(b"model"), "unpack it"),
        (b"\x14\0\0\0ORTM", "ONNX Runtime's own format"),
        (DENSE.SerializeToString().replace(b"\x01x", b"\x01\xe9"), "not UTF-8"),
        (b"just some words", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        frontend.import_model(tmp_path / "model.onnx")


def test_a_web_page_is_not_taken_for_a_frozen_graph(tmp_path):
    (tmp_path / "model.pb").write_text("\n<html>Sign in</html>")
    with pytest.raises(InputError, match="web page"):
        frontend.import_model(tmp_path / "model.pb")


def test_a_checkpoints_folder_gets_the_way_to_export_it(tmp_path):
    (tmp_path / "config.json").touch()
    with pytest.raises(InputError, match="optimum-cli export onnx"):
        frontend.import_model(tmp_path)


def test_a_changed_byte_gives_a_model_or_an_input_error(tmp_path):
    graph = "(float[n,2,4] x) => (float[n,2,2] y) { a = Conv<strides=[2]>(x, w) b = Reshape(a, s) y = Softmax(b) }"
    content, seeded, refused = parse(graph, w=(2, 2, 1), s=[1, 2, -1]).SerializeToString(), random.Random(0), 0
    for position in range(len(content)):
        changed = content[:position] + seeded.randbytes(1) + content[position + 1 :]
        (tmp_path / "model.onnx").write_bytes(changed)
        try:
            frontend.import_model(tmp_path / "model.onnx", dims={"n": [1]})
        except InputError:
            refused += 1
    assert len(content) / 2 < refused < len(content)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.onnx", "No such model"),
        (".", "directory"),
        ("ftp://x/y", "s3://"),
        ("hf://owner/repo", "names no file"),
    ],
)
def test_bad_locations(source, message):
    with pytest.raises(InputError, match=message):
        frontend.import_model(source)


def test_external_data_is_loaded_and_digested(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    first = check_rewrite(path := save_with_external_data(folder))
    (folder / "model.data").write_bytes(np.ones((32, 32), np.float32).tobytes())
    assert frontend.import_model(path).source_sha256 != first.source_sha256
    (folder / "model.data").write_bytes(b"short")
    with pytest.raises(InputError, match="external data"):
        frontend.import_model(path)
    (folder / "model.data").unlink()
    with pytest.raises(InputError, match=r"model\.data, which is missing"):
        frontend.import_model(path)


@pytest.mark.parametrize("location", ["../model.data", "{folder}/model.data"])
def test_external_data_may_not_leave_the_folder(tmp_path, location):
    model = onnx.load(save_with_external_data(tmp_path), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its own folder"):
        frontend.import_model(tmp_path / "inner/model.onnx")


def test_external_data_may_be_linked_as_in_the_hub_cache(tmp_path):
    save_with_external_data(tmp_path)
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "model.data"):
        (tmp_path / name).rename(tmp_path / f"blob-{name}")
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / f"blob-{name}")
    check_rewrite(tmp_path / "snapshot/model.onnx")


@pytest.mark.parametrize("shared", [["model.data"], ["model.onnx"], ["model.onnx", "model.data"]])
def test_a_hub_model_whose_files_are_in_the_caches_shared_blobs(tmp_path, monkeypatch, shared):
    local = frontend.import_model(save_with_external_data(tmp_path))
    repository, commit = tmp_path / "hub/models--owner--net", "c" * 40
    links = [repository / "snapshots" / commit / "onnx" / name for name in ("model.onnx", "model.data")]
    for number, link in enumerate(links):
        chain = [link, repository / f"blobs/{number}", tmp_path / f"hub/blobs/0{number}/{number}"]
        chain = chain if link.name in shared else chain[:2]
        for path in chain:
            path.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / link.name).rename(chain[-1])
        for path, target in itertools.pairwise(chain):
            path.symlink_to(os.path.relpath(target, path.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for source in (f"hf://owner/net@{commit}/onnx/model.onnx", links[0]):
        assert frontend.import_model(source).source_sha256 == local.source_sha256

    private = links[1].resolve().rename(tmp_path / "token")
    links[1].unlink()
    links[1].symlink_to(private)
    with pytest.raises(InputError, match="outside its own folder"):
        frontend.import_model(links[0])


def test_a_model_on_the_hub_comes_with_its_external_data(tmp_path, monkeypatch):
    local = frontend.import_model(save_with_external_data(tmp_path))

    @Request.application
    def hub(request):
        if not (file := tmp_path / request.path.removeprefix("/owner/net/resolve/main/onnx/")).is_file():
            return Response(status=404, headers={"X-Error-Code": "EntryNotFound"})
        etag = hashlib.sha256(content := file.read_bytes()).hexdigest()
        return Response(content, headers={"ETag": f'"{etag}"', "X-Repo-Commit": "c" * 40})

    server = make_server("127.0.0.1", 0, hub, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    download = partial(huggingface_hub.hf_hub_download, endpoint=f"http://127.0.0.1:{server.port}", token=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    try:
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        assert frontend.import_model("hf://owner/net/onnx/model.onnx").source_sha256 == local.source_sha256
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "another"))
        (tmp_path / "model.data").unlink()
        with pytest.raises(InputError, match=r"onnx/model\.data does not exist"):
            frontend.import_model("hf://owner/net/onnx/model.onnx")
    finally:
        server.shutdown()


def test_a_link_may_not_lead_external_data_elsewhere(tmp_path):
    (tmp_path / "inner").mkdir()
    path = save_with_external_data(tmp_path / "inner")
    (tmp_path / "inner/model.data").rename(tmp_path / "private")
    (tmp_path / "inner/model.data").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="outside its own folder"):
        frontend.import_model(path)


def test_a_model_on_s3_comes_with_its_external_data(tmp_path, s3_uri):
    local = frontend.import_model(save_with_external_data(tmp_path))
    bucket = store.open_store(s3_uri)
    for name in ("model.onnx", "model.data"):
        bucket.put_file(name, tmp_path / name)
    assert frontend.import_model(f"{s3_uri}/model.onnx").source_sha256 == local.source_sha256
    with pytest.raises(InputError, match="absent"):
        frontend.import_model(f"{s3_uri}/absent.onnx")


@pytest.mark.slow
def test_minilm_from_the_hub():
    model = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
    imported = check_rewrite(model, shapes={"input_ids": [(1, 8)]})
    assert imported.index_ranges == {"input_ids": (-30522, 30521), "token_type_ids": (-2, 1)}
