"""S3 that is down, slow or overloaded, and disks that are full."""

import errno
import logging
import shutil
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from tests import servers
from tests.records.samples import TASK, record
from tests.store.proxy import proxy_to
from tests.tuning.toys import PAPER_CPU, Scale
from tvmflow import records, tuning
from tvmflow.store import StoreError, UnavailableError, leases, open_store, outbox, put_once, s3
from tvmflow.store.flags import Flag
from tvmflow.support import isolation
from tvmflow.support.errors import InputError
from tvmflow.targets import host

FAULTS = ["down", "503", "slow"]


@pytest.fixture
def proxy(s3_uri, s3_endpoint, monkeypatch):
    with proxy_to(s3_endpoint) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        yield running


@pytest.fixture
def hasty(monkeypatch):
    """The first failure counts as an outage."""
    monkeypatch.setattr(s3, "PATIENCE_SECONDS", 0)


def shorten_the_wait_for_answers(monkeypatch):
    monkeypatch.setattr(s3, "READ_SECONDS", 0.3)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(proxy, s3_uri, fault, monkeypatch):
    shorten_the_wait_for_answers(monkeypatch)
    store = open_store(s3_uri)
    for request, result in [
        (lambda: store.put("key", b"data"), None),
        (lambda: store.get("key"), b"data"),
        (lambda: store.exists("key"), True),
        (lambda: list(store.list()), ["key"]),
        (lambda: store.delete("key"), None),
    ]:
        proxy.fail(fault, times=1)
        assert request() == result and proxy.times == 0


def test_transfers_that_break_off_are_repeated(proxy, s3_uri, tmp_path):
    store, data = open_store(s3_uri), bytes(range(256)) * (9 << 12)
    (tmp_path / "in").write_bytes(data)
    proxy.fail("503", times=1, only="partNumber=2")
    store.put_file("large", tmp_path / "in")
    assert proxy.times == 0
    proxy.fail("cut", times=1)
    store.get_file("large", tmp_path / "out")
    proxy.fail("cut", times=1)
    assert store.get("large") == (tmp_path / "out").read_bytes() == data and proxy.times == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_an_outage_is_found_before_the_search(proxy, s3_uri, hasty, fault, monkeypatch):
    shorten_the_wait_for_answers(monkeypatch)
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url.replace("//", "//user:url-password@"))
    proxy.fail(fault)
    with pytest.raises(UnavailableError, match=f"cannot list {s3_uri}") as error:
        open_store(s3_uri).check()
    assert "url-password" not in str(error.value) and error.value.__context__ is None


@pytest.mark.parametrize("fault", FAULTS)
def test_botocore_adds_no_attempts_of_its_own(proxy, s3_uri, hasty, fault, monkeypatch):
    shorten_the_wait_for_answers(monkeypatch)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "5")
    proxy.fail(fault)
    with pytest.raises(UnavailableError):
        open_store(s3_uri).get("key")
    assert proxy.requests == {"GET": 1}


def test_a_transfer_that_breaks_off_late_is_still_repeated(proxy, s3_uri, monkeypatch, tmp_path):
    monkeypatch.setattr(s3, "PATIENCE_SECONDS", 0.05)
    (store := open_store(s3_uri)).put("key", b"data")
    next_fault = proxy.next_fault
    monkeypatch.setattr(proxy, "next_fault", lambda line: time.sleep(0.1) or next_fault(line))
    proxy.fail("cut", times=1)
    store.get_file("key", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"data"


def test_a_tls_error_within_a_download_is_retried(s3_uri, s3_endpoint, monkeypatch, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -subj /CN=test"
    command = [servers.require("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert", tmp_path / "key")
    (store := open_store(s3_uri)).put("key", data := bytes(range(256)) * 999)
    with proxy_to(s3_endpoint, tls) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED") as refusal:
            store.get("key")
        assert not isinstance(refusal.value, UnavailableError)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "cert"))
        proxy.fail("garble", times=1)
        store.get_file("key", tmp_path / "out")
        proxy.fail("garble", times=1)
        assert store.get("key") == (tmp_path / "out").read_bytes() == data and proxy.requests == {"GET": 4}


def test_every_write_carries_a_checksum(proxy, s3_uri, tmp_path):
    store, proxy.demands_checksums = open_store(s3_uri), True
    store.check()
    for size in (0, 70, 9 << 20):
        (tmp_path / "in").write_bytes(data := b"0123456" * (size // 7))
        store.put_file("file", tmp_path / "in")
        assert store.get("file") == data


@pytest.mark.skipif(not servers.WEED, reason="moto accepts any key")
@pytest.mark.parametrize("before", ["", "[default]\naws_access_key_id=revoked\naws_secret_access_key=old"])
def test_rotated_keys_are_read(s3_uri, monkeypatch, tmp_path, before):
    (store := open_store(s3_uri)).put("key", b"data")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(keys := tmp_path / "keys"))
    keys.write_text(before)
    with pytest.raises(StoreError, match="AWS_ACCESS_KEY_ID"):
        store.get("key")
    keys.write_text("[default]\naws_access_key_id=test\naws_secret_access_key=test-secret")
    assert store.exists("key")


@pytest.mark.skipif(not servers.WEED, reason="moto accepts any key")
def test_wrong_keys_are_not_retried_and_lose_nothing(proxy, s3_uri, monkeypatch, tmp_path):
    store = open_store(s3_uri)
    (tmp_path / "file").touch()
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "revoked")
        with pytest.raises(StoreError, match=r"InvalidAccessKeyId.*check AWS_ACCESS_KEY_ID"):
            store.put_file("file", tmp_path / "file")
        with pytest.raises(StoreError, match=r"InvalidAccessKeyId.*the next run delivers them"):
            records.to_store(store, [record()])
    assert proxy.requests == {"PUT": 2}
    assert list(records.from_store(store)) == [record()] and not outbox.kept(store)


def test_a_search_goes_on_through_an_outage_and_the_next_run_delivers_its_records(proxy, s3_uri, hasty, caplog):
    task, hardware, store = Scale(behaviours=("fine",) * 7), isolation.call(host, 1), open_store(s3_uri)
    options = tuning.Options(trials=7, trials_per_round=2, strategy="grid")
    with caplog.at_level(logging.WARNING, "tvmflow"), leases.lease(store):
        search = tuning.Scheduler([tuning.Workload("model", {task: 1})], hardware, options, store)
        search.update(map(tuning.tune, search.next_round()))
        proxy.fail("503")
        while assignments := search.next_round():
            search.update(map(tuning.tune, assignments))
        search.update(map(tuning.tune, search.final_round()))
        measured = search.lookup().all
    assert search.measured == len({r.candidate for r in measured}) == 7 and any(r.confirmed for r in measured)
    assert caplog.text.count("new records are kept in") == caplog.text.count("the next run delivers them") == 1

    proxy.heal()
    assert len(list(store.list("records/"))) == 1
    delivered = list(records.from_store(store))
    assert sorted(r.to_line() for r in delivered) == sorted(r.to_line() for r in measured) and not outbox.kept(store)


def test_records_that_were_never_seen_are_not_taken_for_absent(proxy, s3_uri, hasty):
    records.to_store(store := open_store(s3_uri), [record()])
    proxy.fail("down")
    with pytest.raises(UnavailableError):
        records.lookup([TASK], PAPER_CPU, store)


def test_a_shard_is_fetched_once(proxy, s3_uri):
    store = open_store(s3_uri)
    for way in range(3):
        records.to_store(store, [record(way)])
    records.lookup([TASK], PAPER_CPU, store)
    proxy.fail("down", only=".jsonl")
    assert len(records.lookup([TASK], PAPER_CPU, store).all) == 3 and proxy.after == 0


def test_an_interrupted_bundle_is_not_whole_until_it_is_put_again(proxy, s3_uri, hasty, tmp_path):
    for name in ("lib.so", "manifest.json", "records.jsonl"):
        (tmp_path / name).write_text(name)
    store = open_store(s3_uri)
    proxy.fail("down", after=1, only="PUT")
    with pytest.raises(UnavailableError):
        put_once(store, "bundles/m", tmp_path)
    proxy.heal()
    assert [key.rpartition("/")[2] for key in store.list()] == ["lib.so"]
    put_once(store, "bundles/m", tmp_path)
    assert len(list(store.list())) == 3


def test_a_flag_reaches_other_machines_and_works_here_without_the_store(proxy, s3_uri, hasty):
    store = open_store(s3_uri)
    flag = Flag(store, "searches/1/stop")
    assert not flag.is_set()
    store.put("searches/1/stop", b"")
    servers.wait_until(flag.is_set)
    proxy.fail("down")
    Flag(store, "searches/2/stop").set()
    assert Flag(store, "searches/2/stop").is_set() and not Flag(store, "searches/3/stop").is_set()


def test_a_missing_bucket_is_named_by_every_read(s3_uri):
    store = open_store("s3://absent/prefix")
    for request in (store.check, lambda: store.get("key"), lambda: list(records.from_store(store))):
        with pytest.raises(InputError, match="bucket absent does not exist"):
            request()


def test_missing_keys_are_named(s3_uri, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, "/dev/null")
    with pytest.raises(StoreError, match="no S3 keys were found"):
        open_store(s3_uri).check()


def test_a_full_disk_under_the_store_loses_nothing(tmp_path, monkeypatch):
    store = open_store(str(tmp_path))
    store.put("key", b"old")
    write_bytes = Path.write_bytes

    def fill_up(path, data):
        if not path.is_relative_to(tmp_path):
            return write_bytes(path, data)
        write_bytes(path, data[: len(data) // 2])
        return write_bytes(Path("/dev/full"), data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(StoreError, match=r"cannot write .*key: No space left") as error:
            store.put("key", b"new")
        assert error.value.__cause__.errno == errno.ENOSPC
        with pytest.raises(StoreError, match=r"No space left.*the records are kept in"):
            records.to_store(store, [record()])
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["key"] and store.get("key") == b"old"
    assert records.lookup([TASK], PAPER_CPU, store).all == [record()] and len(list(store.list("records/"))) == 1


def test_a_nearly_full_disk_is_found_before_the_search(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=5 << 20))
    with pytest.raises(StoreError, match=r"nearly full \(5 MB free\)"):
        open_store(str(tmp_path)).check()
