"""The process behind a `Server`. A line on its standard input starts it, and the end of that input stops it."""

import os
import socket
import sys
import threading
from typing import Any, TextIO
from urllib.parse import urlsplit

from tenacity import AsyncRetrying, RetryError, retry_if_result, stop_after_attempt, wait_exponential

from tvmflow.support.lazy import long_lived

STOP_SECONDS = 15
_ATTEMPTS = 7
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

    with long_lived():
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
                os.nice(5)
                print("ready", file=answers, flush=True)

    config = uvicorn.Config(_local_only(app), log_level="error", lifespan="on", timeout_graceful_shutdown=2)
    Server(config).run([listener])


def _app(kind: str) -> Any:
    if kind == "mlflow":
        from tvmflow.tracking.server import create_app as mlflow_app

        return mlflow_app()
    from prefect.server.api.server import create_app

    return _retrying(create_app(ephemeral=kind == "temporary", final=True))


def _retrying(app: Any) -> Any:
    """Prefect answers 503 when two writes to SQLite meet. Its client tries only six times, and its UI once."""

    async def retrying(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        request = [await receive()]
        while request[-1].get("more_body"):
            request.append(await receive())
        try:
            answer: list[Any] = await AsyncRetrying(
                retry=retry_if_result(lambda answer: bool(answer) and answer[0].get("status") == 503),
                wait=wait_exponential(multiplier=0.125),
                stop=stop_after_attempt(_ATTEMPTS),
            )(_answer, app, scope, request, receive)
        except RetryError as error:
            answer = error.last_attempt.result()
        for message in answer:
            await send(message)

    return retrying


async def _answer(app: Any, scope: Any, request: list[Any], receive: Any) -> list[Any]:
    unread, answer = list(request), list[Any]()

    async def replay() -> Any:
        return unread.pop(0) if unread else await receive()

    async def keep(message: Any) -> None:
        answer.append(message)

    try:
        await app(dict(scope), replay, keep)
    except Exception:
        # Starlette raises again what it has answered with an error status.
        if not answer:
            raise
    return answer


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
