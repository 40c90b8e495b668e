"""How the worker of `tvmflow up` starts a flow run: Prefect's engine, in a process that ends with the worker."""

import ctypes
import importlib
import os
import runpy
import signal
import threading
import time

from tvmflow.support import isolation
from tvmflow.support.lazy import long_lived

_PR_SET_PDEATHSIG = 1
_ORPHAN_SECONDS = 10


def _end_after(worker: int) -> None:
    """A killed worker takes its server with it, and Prefect would wait without end to send its last events there."""
    while os.getppid() == worker:
        time.sleep(1)
    time.sleep(_ORPHAN_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_after, args=[os.getppid()], daemon=True).start()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    # Out of reach of the terminal's Ctrl-C: `tvmflow up` ends its runs in order.
    os.setpgid(0, 0)
    # TVM loads there while Prefect loads here.
    isolation.start()
    with long_lived():
        importlib.import_module("tvmflow.tracking.publishing")
    runpy.run_module("prefect.engine", run_name="__main__")
