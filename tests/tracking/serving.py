"""MLflow's apps on loopback."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.servers import free_ports


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def serving(app, folder, **environment):
    def answers():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    (port,) = free_ports(1)
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", app, "--host=127.0.0.1", f"--port={port}"],
            cwd=folder,
            env=os.environ | environment,
            stdout=log,
            stderr=log,
        )
    try:
        wait_for(answers)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@contextmanager
def unreliable(server: str, unlucky: set[str], down: threading.Event):
    """The port of a proxy that loses the first answer to each `unlucky` request, and passes none on while `down`."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = 503, b"down"
            if not down.is_set():
                kind = {"Content-Type": self.headers.get("Content-Type", "")}
                response = upstream.request(self.command, server + self.path, content=body, headers=kind, timeout=60)
                if (endpoint := self.path.partition("mlflow/")[2]) not in unlucky:
                    status, answer = response.status_code, response.content
                unlucky.discard(endpoint)
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy, httpx.Client() as upstream:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy.server_port
        finally:
            proxy.shutdown()
