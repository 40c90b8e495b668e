"""The process behind a `Server`. A line on its standard input starts it, and the end of that input stops it."""

import os
import socket
import sys
import threading
from typing import Any, TextIO
from urllib.parse import urlsplit

STOP_SECONDS = 15
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def serve(kind: str, listener: socket.socket, answers: TextIO) -> None:
    go, stop = threading.Event(), None

    def watch_parent() -> None:
        while os.read(0, 1):
            go.set()
        if stop:
            stop()
            threading.Event().wait(STOP_SECONDS)
        os._exit(0)

    threading.Thread(target=watch_parent, daemon=True).start()

    import uvicorn
    from filelock import FileLock

    app = _app(kind)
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
                print("ready", file=answers, flush=True)

    config = uvicorn.Config(_local_only(app), log_level="error", lifespan="on", timeout_graceful_shutdown=2)
    Server(config).run([listener])


def _app(kind: str) -> Any:
    if kind == "mlflow":
        from tvmflow.tracking.server import create_app as mlflow_app

        return mlflow_app()
    from prefect.server.api.server import create_app

    return create_app(ephemeral=kind == "temporary", final=True)


def _local_only(app: Any) -> Any:
    """Loopback keeps other machines out, but not other sites in the user's browser, and a flow run is code."""

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        headers = {name: value.decode("latin-1") for name, value in scope.get("headers", ())}
        places = ["//" + headers.get(b"host", "localhost"), headers.get(b"origin", "//localhost")]
        if all(urlsplit(place).hostname in _LOOPBACK_NAMES for place in places):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 403})
            await send({"type": "http.response.body", "body": b"This server answers only localhost and its pages."})

    return guarded


if __name__ == "__main__":
    _answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])), _answers)
    # Unloading the server takes a second.
    os._exit(0)
