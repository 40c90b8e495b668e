"""The warm worker: imports TVM once, then only forks and reaps. It never starts a thread."""

import ctypes
import importlib
import logging
import logging.handlers
import os
import pickle
import resource
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from tvmflow.support.errors import TvmflowError
from tvmflow.support.isolation import client, locks
from tvmflow.support.lazy import long_lived

_WARM_MODULES = (
    "tvm",
    "tvm.relax",
    "onnx",
    "tvmflow.kernels.code",
    "tvmflow.compiler.backends.stock.compiling",
    "tvmflow.tuning.trial",
    "tvmflow.ops.stages",
    "tvmflow.compiler.pipeline",
    "tvmflow.compiler.codegen.bytecode",
    "tvmflow.compiler.frontend.relax",
    "onnx.reference.ops",
)
_PR_SET_PDEATHSIG = 1


def serve(control: socket.socket, scratch: Path) -> None:
    """Fork for each request, until every holder of the other end of `control` has gone."""
    calls: dict[int, Connection] = {}
    wakeup, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    worker = os.getpid()
    try:
        while True:
            ready = wait([control, wakeup, *calls.values()])
            for pid, life in calls.items():
                if life in ready:
                    _kill(pid)
            if wakeup in ready:
                wakeup.recv(4096)
                _reap(calls)
            if control in ready:
                message, descriptors, _, _ = socket.recv_fds(control, 16, 4)
                if not message:
                    return
                life = Connection(descriptors[0])
                if (pid := os.fork()) == 0:
                    try:
                        signal.set_wakeup_fd(-1)
                        ends: list[socket.socket | Connection] = [control, wakeup, alarm, life, *calls.values()]
                        for end in ends:
                            end.close()
                        _detach(worker)
                        _run(scratch, *descriptors[1:])
                    except BaseException:
                        traceback.print_exc()
                    finally:
                        os._exit(0)
                calls[pid] = life
                for descriptor in descriptors[1:]:
                    os.close(descriptor)
                with suppress(OSError):
                    life.send(pid)
    finally:
        for pid in calls:
            _kill(pid)
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _kill(pid: int) -> None:
    # The call itself first: it may not have made its group yet.
    for kill in (os.kill, os.killpg):
        with suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)


def _reap(calls: dict[int, Connection]) -> None:
    # WNOWAIT keeps the id reserved until whatever the call left in its group is killed.
    while calls and (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        _kill(ended.si_pid)
        _, status = os.waitpid(ended.si_pid, 0)
        with calls.pop(ended.si_pid) as life, suppress(OSError):
            life.send(os.waitstatus_to_exitcode(status))


def _detach(worker: int) -> None:
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != worker:
        os._exit(1)
    # TVM's own handler of SIGSEGV takes seconds to print a backtrace.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGSEGV):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _run(scratch: Path, data: int, output: int, control: int) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    client.current = client.Worker(socket.socket(fileno=control), scratch)
    caller = Connection(data)
    folder, environment, sys.path[:], locks.held.mode = caller.recv()
    os.chdir(folder)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    logged = logging.handlers.BufferingHandler(sys.maxsize)
    logging.getLogger("tvmflow").addHandler(logged)
    logging.getLogger("tvmflow").setLevel(logging.DEBUG)

    def reply(result: Any, failure: TvmflowError | None) -> bytes:
        return pickle.dumps((result, failure, [(r.name, r.levelno, r.getMessage()) for r in logged.buffer]))

    try:
        function, args = caller.recv()
        answer = reply(function(*args), None)
    except Exception as error:
        summary = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[-1][:500]}"
        failure = error if isinstance(error, TvmflowError) else client.Crashed(summary)
        failure.add_note(traceback.format_exc())
        answer = reply(None, failure)
    sys.stdout.flush()
    sys.stderr.flush()
    caller.send_bytes(answer)


def main() -> None:
    control, scratch = socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2])
    try:
        with long_lived():
            for module in _WARM_MODULES:
                # A call that needs a broken module meets the error again, and reports it.
                with suppress(Exception):
                    importlib.import_module(module)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        serve(control, scratch)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        shutil.rmtree(scratch, ignore_errors=True)
        # Unloading TVM takes a second.
        os._exit(0)


if __name__ == "__main__":
    main()
