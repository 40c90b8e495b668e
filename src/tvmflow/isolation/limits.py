"""Limits that an isolated call puts on its own process."""

import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import psutil


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """End this process, even inside native code, if the block lasts longer. The caller gets `TimedOut`."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def limit_memory(more_bytes: int) -> None:
    """Make allocations fail once this process has grown by `more_bytes`."""
    wanted = psutil.Process().memory_info().data + more_bytes
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or wanted < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (wanted, hard))
