"""A temporary Prefect server on the home's SQLite database.

Prefect's own ephemeral server starts only once a flow is called, outlives a killed parent, takes the terminal's
Ctrl-C, and loses task states under load. This one loads its code while the caller does other work, starts when
told to, and ends when its standard input closes.
"""

import os
import socket
import subprocess
import sys
import threading
from typing import Self

from filelock import FileLock

from tvmflow.errors import TvmflowError
from tvmflow.settings import Settings

_STOP_SECONDS = 15
_UNUSED_SERVICES = (
    "CANCELLATION_CLEANUP",
    "CLEANUP_RECONCILER",
    "FOREMAN",
    "LATE_RUNS",
    "PAUSE_EXPIRATIONS",
    "REPOSSESSOR",
    "SCHEDULER",
    "TRIGGERS",
    "EVENT_PERSISTER",
)
_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    # Written one by one, as by default, task states fall behind and are lost when the server exits.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    # Idle services would take processor time from the kernels being timed.
    "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "false",
} | {f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES}


class TemporaryServer:
    """Until `start`, the process only imports: it opens no port and no database."""

    def __init__(self) -> None:
        folder = Settings().folder("prefect")
        self._log = folder / "server.log"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env=_ENVIRONMENT | dict(os.environ) | {"PREFECT_HOME": str(folder)},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
        assert self._process.stdin and self._process.stdout
        self._commands, self._answers = self._process.stdin, self._process.stdout
        self._api_url = ""

    def start(self) -> None:
        if self._process.poll() is None:
            self._commands.write(b"\n")

    def wait(self) -> str:
        """The API's URL, once the started server answers."""
        self._api_url = self._api_url or self._answers.readline().decode().strip()
        if not self._api_url:
            raise TvmflowError(f"the temporary Prefect server did not start; see {self._log}")
        return self._api_url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._commands.close()
        self._answers.close()
        try:
            self._process.wait(_STOP_SECONDS if self._api_url else 0)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            self._process.wait()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    go, stop = threading.Event(), None

    def watch_parent() -> None:
        while os.read(0, 1):
            go.set()
        if stop:
            stop()
            threading.Event().wait(_STOP_SECONDS)
        os._exit(0)

    threading.Thread(target=watch_parent, daemon=True).start()

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    go.wait()

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            nonlocal stop
            # Two first starts would both create the database's tables.
            with FileLock("database.lock"):
                await super().startup(sockets)
            stop = lambda: setattr(self, "should_exit", True)  # noqa: E731
            if self.started:
                os.nice(10)
                print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", file=answers, flush=True)

    listener = socket.create_server(("127.0.0.1", 0))
    Server(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=2)).run([listener])
    os._exit(0)


if __name__ == "__main__":
    _serve()
