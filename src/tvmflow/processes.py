"""Names a process so that another one can tell later whether it has ended."""

import os
from pathlib import Path


def identity() -> str:
    """This process. No other has the same identity, on any machine, even when its id is used again."""
    return f"{_space()}/{os.getpid()}/{_start_of(os.getpid())}"


def is_alive(process: str) -> bool | None:
    """Whether the process with this identity runs. None if it is of another machine, container or boot."""
    space, _, rest = process.partition("/")
    pid, _, start = rest.partition("/")
    if space != _space() or not pid.isdecimal():
        return None
    return _start_of(int(pid)) == start


def _space() -> str:
    """Where process ids mean the same. The user counts, since /proc may hide the processes of others."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}.{Path('/proc/self/ns/pid').stat().st_ino}.{os.getuid()}"


def _start_of(pid: int) -> str | None:
    """In ticks since the boot, which setting the clock does not change."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in (b"Z", b"X") else fields[18].decode()
