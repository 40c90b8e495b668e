"""A loopback proxy that stands before an S3 server and fails as real networks and servers do."""

import base64
import hashlib
import http.client
import os
import ssl
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

Fault = Literal["down", "503", "slow", "cut", "garble"]
_UNAVAILABLE = b"<Error><Code>ServiceUnavailable</Code><Message>Service is unable to handle request.</Message></Error>"
_UNCHECKED = b"<Error><Code>InvalidRequest</Code><Message>Content-MD5 is required.</Message></Error>"


class Proxy(ThreadingHTTPServer):
    def __init__(self, endpoint: str, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = endpoint.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        if tls:
            self.socket, self.url = tls.wrap_socket(self.socket, server_side=True), self.url.replace("http", "https")
        # As a bucket with Object Lock does.
        self.demands_checksums = False
        self.requests: Counter[str] = Counter()
        self.closing = threading.Event()
        self.heal()

    def fail(self, fault: Fault, times: float = float("inf"), after: int = 0, only: str = "") -> None:
        """Let `after` requests pass, then fail the next ones. With `only`, count those whose first line holds it."""
        self.fault, self.times, self.after, self.only = fault, times, after, only

    def heal(self) -> None:
        self.fail("down", times=0)

    def next_fault(self, request_line: str) -> Fault | None:
        self.requests[request_line.split()[0]] += 1
        if self.only not in request_line:
            return None
        self.after -= 1
        if self.after >= 0 or self.times <= 0:
            return None
        self.times -= 1
        return self.fault

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that has given up is no news."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.next_fault(self.requestline)
        self.close_connection = fault is not None
        md5 = base64.b64encode(hashlib.md5(body).digest()).decode()
        if self.server.demands_checksums and self.command == "PUT" and self.headers["Content-MD5"] != md5:
            self._answer(400, [("Content-Length", str(len(_UNCHECKED)))], _UNCHECKED)
        elif fault == "slow":
            self.server.closing.wait()
        elif fault == "503":
            self._answer(503, [("Content-Length", str(len(_UNAVAILABLE))), ("Connection", "close")], _UNAVAILABLE)
        elif fault != "down":
            upstream = http.client.HTTPConnection(self.server.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            data = response.read()
            upstream.close()
            headers = [(name, value) for name, value in response.getheaders() if name != "Transfer-Encoding"]
            headers += [] if response.getheader("Content-Length") else [("Content-Length", str(len(data)))]
            self._answer(response.status, headers, data[: len(data) // 2] if fault in ("cut", "garble") else data)
            if fault == "garble":  # a TLS record that does not decrypt
                os.write(self.connection.fileno(), b"\x17\x03\x03\x00\x40" + bytes(64))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _answer(self, status: int, headers: list[tuple[str, str]], data: bytes) -> None:
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)


@contextmanager
def proxy_to(endpoint: str, tls: ssl.SSLContext | None = None) -> Iterator[Proxy]:
    with Proxy(endpoint, tls) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
