import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.servers import wait_until
from tvmflow.store import leases, open_store

HOLD = """
import sys
from tvmflow.store import leases, open_store
with leases.lease(store := open_store(sys.argv[1])), leases.lock(store, "a/../modèle"):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_lock_has_one_holder_at_a_time(store):
    store.put("count", b"0")

    def count(_):
        with leases.lock(store, "counter"):
            value = int(store.get("count"))
            time.sleep(0.01)
            store.put("count", b"%d" % (value + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(12)))
    assert store.get("count") == b"12" and list(store.list()) == ["count"]


def test_a_killed_holder_frees_its_lock_and_its_lease_at_once(tmp_path):
    store = open_store(str(tmp_path))
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, store.uri], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert [found.live for found in leases.holders(store, leases.RUNS)] == [True]
        with leases.lock(store, "another name", on_wait=lambda: 1 / 0), leases.lock(store, "a/../modèle", holder.kill):
            assert holder.wait() == -9
    assert [found.live for found in leases.holders(store, leases.RUNS)] == [False]


def test_a_holder_on_another_machine_lives_while_it_renews(tmp_path):
    store, key = open_store(str(tmp_path)), f"{leases.RUNS}far"
    store.put(key, json.dumps({"process": "elsewhere/1/1", "seconds": 7200}).encode())
    [holder] = leases.holders(store, leases.RUNS)
    assert holder.live and holder.since == (tmp_path / key).stat().st_mtime - 7200
    os.utime(tmp_path / key, (0, time.time() - leases.EXPIRY_SECONDS - 1))
    assert not leases.holders(store, leases.RUNS)[0].live


def test_a_lease_is_renewed_and_ends_with_its_block(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.01)
    store, threads = open_store(str(tmp_path)), set(threading.enumerate())
    with leases.lease(store) as key:
        first = store.get(key)
        wait_until(lambda: store.get(key) != first)
    assert not list(store.list()) and set(threading.enumerate()) <= threads
