"""One readers-writer lock for the machine: builds share it, a timing has it alone.

It calls `flock` itself, because filelock's waiters poll, and so have no place in a queue.
"""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

from tvmflow.support.errors import TvmflowError

Cancel = Callable[[], bool]
POLL_SECONDS = 0.2


class Cancelled(TvmflowError):
    """The caller's `cancel` function asked to give up."""


class _Held(threading.local):
    mode = fcntl.LOCK_UN


# Isolated calls inherit their caller's mode, so that they do not wait for their own caller.
held = _Held()


def exclusive_timing(cancel: Cancel | None = None) -> AbstractContextManager[None]:
    """Wait until no tvmflow process on this machine builds or times, and keep them out meanwhile."""
    return _hold(fcntl.LOCK_EX, cancel)


def building(cancel: Cancel | None = None) -> AbstractContextManager[None]:
    """Mark work that would disturb a timing. Keep it short: every timing on the machine waits for it."""
    return _hold(fcntl.LOCK_SH, cancel)


@contextmanager
def if_free(device: str) -> Iterator[bool]:
    """Take the lock of another device without waiting, and say whether it was free."""
    with _open(f"device-{device}") as lock:
        yield lock_descriptor(lock, blocking=False)


@contextmanager
def _hold(mode: int, cancel: Cancel | None) -> Iterator[None]:
    if held.mode in (mode, fcntl.LOCK_EX):
        yield
        return
    if held.mode == fcntl.LOCK_SH:
        raise RuntimeError("exclusive_timing() inside building() would wait for itself")
    with _open("lock") as lock:
        # Whoever waits for the lock holds the gate, so a stream of builds cannot starve a timing.
        with _open("gate") as gate:
            _acquire(gate, fcntl.LOCK_EX, cancel)
            _acquire(lock, mode, cancel)
        held.mode = mode
        try:
            yield
        finally:
            held.mode = fcntl.LOCK_UN


@contextmanager
def _open(name: str) -> Iterator[int]:
    # Not in the home or TMPDIR, which differ between flows that share the processor.
    path = Path(os.environ.get("TVMFLOW_LOCK_DIR", "/tmp")) / f"tvmflow-timing.{name}"
    try:
        # Linux refuses O_CREAT on another user's file in /tmp, so creating is a step of its own.
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            path.chmod(0o644)
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise TvmflowError(f"cannot open {path}: {error.strerror}; set TVMFLOW_LOCK_DIR to a shared folder") from error
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _acquire(descriptor: int, mode: int, cancel: Cancel | None) -> None:
    if cancel is None:
        return fcntl.flock(descriptor, mode)
    with suppress(BlockingIOError):
        return fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    # Polling would lose our place in the queue. If we give up, closing the copy releases the lock.
    copy, acquired = os.dup(descriptor), threading.Event()

    def wait() -> None:
        fcntl.flock(copy, mode)
        os.close(copy)
        acquired.set()

    threading.Thread(target=wait, daemon=True).start()
    while not acquired.wait(POLL_SECONDS):
        if cancel():
            raise Cancelled("gave up waiting for the timing lock")
