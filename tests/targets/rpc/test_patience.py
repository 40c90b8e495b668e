"""When work gives up on its devices. The clock is the test's own, and nothing connects."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from tenacity import nap

from tvmflow.support.errors import DeviceError
from tvmflow.targets import TargetOptions
from tvmflow.targets.rpc import calls, lending

FIRST, BOTH = TargetOptions(rpc="127.0.0.1:1"), TargetOptions(rpc=["127.0.0.1:1", "127.0.0.1:2"])


@pytest.fixture
def clock(monkeypatch, tmp_path):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + 5)
    monkeypatch.setenv("TVMFLOW_LOCK_DIR", str(tmp_path))
    monkeypatch.setattr(lending, "_failed", {})
    for module in (calls, lending, nap):
        monkeypatch.setattr(module, "time", clock)
    yield clock
    lending.last_served.clear()


def patiently(where, work):
    def attempt():
        with lending.borrow(where) as loan:
            return work(loan)

    return calls.patiently(attempt, where, 90)


def test_servers_that_stay_down_are_given_up(clock):
    def work(loan):
        raise lending.Unreachable(f"cannot connect to {loan}")

    with pytest.raises(DeviceError, match="cannot connect"):
        patiently(BOTH, work)
    assert 90 <= clock.now <= 110


def test_a_busy_server_is_waited_for_beside_a_dead_one(clock):
    def work(loan):
        if loan.port == 1:
            return clock.now
        if clock.now >= 500:
            other_work.close()
        raise lending.Unreachable("down")

    with ExitStack() as other_work:
        other_work.enter_context(lending.borrow(FIRST))
        assert patiently(BOTH, work) > 500


def test_each_session_renews_the_patience_but_not_for_ever(clock):
    sessions = []

    def work(loan):
        if clock.now < 60 * len(sessions):
            raise lending.Unreachable("starting")
        sessions.append(clock.now)
        raise lending.Lost("lost")

    with pytest.raises(DeviceError, match="has now lost 5 sessions"):
        patiently(FIRST, work)
    assert sessions == [0, 60, 120, 180, 240]
