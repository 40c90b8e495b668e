"""MLflow's own apps on loopback, in threads: a process of their own would spend ten seconds on imports."""

import os
import socket
import threading
import time
from contextlib import contextmanager

import mlflow
import pytest
import uvicorn
from werkzeug.serving import make_server
from werkzeug.wrappers import Response


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class TrackingServer:
    """Keeps the artifacts itself, as a team's server does.

    It answers 503 while it is `down`, and in place of its first answer to each `unlucky` request.
    """

    def __init__(self, app):
        self._app, self.down, self.unlucky = app, False, set()
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self.http.port}"

    def _answer(self, request, start):
        answer = None if self.down else Response.from_app(self._app, request, buffered=True)
        if (endpoint := request["PATH_INFO"].partition("mlflow/")[2]) in self.unlucky:
            self.unlucky.remove(endpoint)
            answer = None
        return (answer or Response("down", 503))(request, start)


@contextmanager
def tracking_server(database, folder):
    from mlflow.server import app, handlers

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_tracking_store", "_model_registry_store", "_artifact_repo"):
            patch.setattr(handlers, name, None)
        patch.setenv("_MLFLOW_SERVER_ARTIFACT_DESTINATION", str(folder))
        patch.setenv("_MLFLOW_SERVER_SERVE_ARTIFACTS", "true")
        handlers._get_tracking_store(database, "mlflow-artifacts:/")
        handlers._get_model_registry_store(database)
        # Those two have pointed this process's clients past the server, at its database.
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)
        os.environ.pop("MLFLOW_REGISTRY_URI", None)
        server = TrackingServer(app)
        threading.Thread(target=server.http.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.http.shutdown()


@contextmanager
def scoring_server(model_uri):
    """What `mlflow models serve` starts."""
    from mlflow.pyfunc import scoring_server

    app = scoring_server.init(scoring_server.load_model_with_mlflow_config(model_uri))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
