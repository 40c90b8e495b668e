"""A bundle that the store would not take is kept, and a later run delivers and registers it."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import boto3
import pytest

import tvmflow
from tests.flows.conftest import empty_tracking_database, prefect_url, servers, start, tiny, tracking_uri  # noqa: F401
from tests.servers import BUCKET
from tests.store.test_faults import hasty, proxy  # noqa: F401
from tests.tracking.conftest import publish
from tvmflow import store, tracking
from tvmflow.bundle.opening import locate
from tvmflow.ops import stages
from tvmflow.ops.promotion import comparison
from tvmflow.store import StoreError, UnavailableError, open_store, outbox
from tvmflow.tracking import Registry
from tvmflow_runtime import files

# ruff: noqa: F811


def test_a_later_run_delivers_and_promotes_the_bundle(
    tracker, name, fast, proxy, s3_uri, hasty, caplog, monkeypatch, tmp_path
):
    bucket, built = open_store(s3_uri), locate(fast.uri)
    proxy.fail("down", after=3)  # in the midst of the upload
    uri = store.put_bundle(bucket, name, built)
    kept = outbox.of(bucket).root / uri.removeprefix(f"{s3_uri}/")
    assert f"the bundle is kept in {kept}" in caplog.text and files.check(kept) == fast.manifest
    meanwhile = stages.deliver(uri, tvmflow.Job(model="net.onnx").specs[0], ())

    summary = publish(tracker, name, fast.at(uri))
    assert summary.promotion.cause == "pending" and str(kept) in summary.promotion.reason
    assert tracking.recover(tracker) == [] and not Registry(tracker).versions(name)

    proxy.heal()
    (delivered,) = tracking.recover(tracker)
    assert delivered.promoted and not kept.exists() and files.check(Path(meanwhile))
    monkeypatch.setenv("TVMFLOW_HOME", str(tmp_path))
    assert store.folder_digest(locate(uri)) == store.folder_digest(built)


def test_only_a_folder_that_cannot_change_is_read_from_its_copy_in_an_outage(fast, proxy, s3_uri, hasty):
    bucket, built = open_store(s3_uri), locate(fast.uri)
    fixed, changing = store.put_bundle(bucket, "net", built), store.put_folder(bucket, "latest", built)
    store.fetch_folder(changing)
    proxy.fail("503")
    assert files.check(store.fetch_folder(fixed)) == fast.manifest and not store.is_kept(fixed)
    with pytest.raises(UnavailableError):
        store.fetch_folder(changing)


def test_a_store_that_refuses_the_bundle_does_not_lose_it(fast, tmp_path):
    folder = open_store(str(tmp_path))
    (tmp_path / "bundles").touch()
    with pytest.raises(StoreError, match="the bundle is kept in"):
        store.put_bundle(folder, "net", locate(fast.uri))
    (tmp_path / "bundles").unlink()
    assert outbox.deliver(folder) == 1 and outbox.deliver(folder) == 0
    assert [files.check(bundle) for bundle in tmp_path.glob("bundles/net/*")] == [fast.manifest]


@pytest.mark.slow
def test_a_run_outlasts_an_outage_that_begins_in_its_search(servers, start, tiny, proxy, s3_uri, monkeypatch):
    monkeypatch.setenv("TVMFLOW_STORE", s3_uri)
    options = [tiny, "--threads", 1, "--json"]
    first = start("optimize", *options, "--trials", 4, "--trials-per-round", 2, "--strategy", "random")
    first.wait_for(lambda: list(open_store().list("records/")))
    proxy.fail("503")
    assert first.wait() == 0, first.err
    summary = json.loads(first.out)
    assert summary["verified"] and summary["promotion"]["cause"] == "pending" and "the bundle is kept in" in first.err
    assert tvmflow.load(summary["bundle"]).manifest.verification.passed

    proxy.heal()
    second = start("optimize", *options, "--trials", 0, "--no-promote")
    assert second.wait() == 0, second.err
    assert tracking.resolve("models:/tiny@champion") == summary["store_uri"] and not store.is_kept(summary["store_uri"])


@pytest.mark.parametrize("harm", ["changed", "deleted"])
def test_a_champion_that_is_damaged_on_s3_is_replaced_despite_its_local_copy(tracker, name, fast, s3_uri, harm):
    publish(tracker, name, fast.at(uri := store.put_bundle(open_store(s3_uri), name, locate(fast.uri))))
    client, place = boto3.client("s3"), {"Bucket": BUCKET, "Key": f"{uri.split('/', 3)[3]}/weights.bin"}
    if harm == "deleted":
        client.delete_object(**place)
    else:
        client.put_object(**place, Body=b"rotten", Metadata=client.head_object(**place)["Metadata"])
    decision = publish(tracker, name, fast, lambda old: comparison.compare_bundles(fast.uri, old, 100)).promotion
    assert decision.cause == "champion_broken" and "weights.bin" in decision.reason
    # Building the same again mends it.
    assert store.put_bundle(open_store(s3_uri), name, locate(fast.uri)) == uri and tvmflow.load(uri)


def test_a_champion_that_hangs_is_replaced(tracker, name, fast, s3_uri, tmp_path, monkeypatch):
    library = (folder := shutil.copytree(locate(fast.uri), tmp_path / "hanging")) / "lib.so"
    hang = f'rmdir("{tmp_path}/mark"); for (;;) pause();'
    source = f"#include <unistd.h>\n__attribute__((constructor)) static void hang(void) {{ {hang} }}"
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library], input=source, text=True, check=True)
    digests = fast.manifest.files | {"lib.so": files.sha256_of(library)}
    replace(fast.manifest, files=digests, checksums={}).write(folder)
    publish(tracker, name, fast.at(store.put_bundle(open_store(s3_uri), name, folder)))
    (tmp_path / "mark").mkdir()

    # However slow this machine is, the limit must outlast the loading.
    for limit in (1, 8, 60):
        monkeypatch.setattr(comparison, "HUNG_SECONDS", limit)
        found = comparison.compare_bundles(fast.uri, tracking.resolve(f"models:/{name}@champion"), 100)
        if not (tmp_path / "mark").exists():
            break
    decision = publish(tracker, name, fast, lambda _: found).promotion
    assert not (tmp_path / "mark").exists() and decision.cause == "champion_broken" and "time limit" in decision.reason
