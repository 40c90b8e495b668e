"""Real servers on loopback, for the tests."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import pytest

T = TypeVar("T")
BUCKET = "tvmflow-tests"
WEED = shutil.which("weed", path=f"{Path(__file__).parents[1] / '.tools/seaweedfs/bin'}:{os.environ['PATH']}")


def require(tool: str, path: str | None = None) -> str:
    """A program's path. Where it is missing the test is skipped, or in CI fails."""
    if not (found := shutil.which(tool, path=path)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed: run `make tools`")
    return str(found)


def wait_until(condition: Callable[[], T], explain: Callable[[], str] = str, pause: float = 0.05) -> T:
    deadline = time.monotonic() + 600
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain. {explain()}"
        time.sleep(pause)
    return value


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def s3_server(folder: Path) -> Iterator[str]:
    """SeaweedFS, or moto's server where that is not installed. Yields the endpoint once BUCKET takes writes."""
    port, *other_ports = free_ports(8)
    if WEED:
        command = _seaweedfs_command(folder, port, other_ports)
    else:
        assert not os.environ.get("CI"), "CI must test S3 against SeaweedFS: run `make tools`"
        warnings.warn("SeaweedFS is not installed: testing S3 against moto's server", stacklevel=1)
        command = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"]
    log = folder / "server.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server:
        try:
            yield _wait_for_bucket(f"http://127.0.0.1:{port}", server, log)
        finally:
            server.kill()


def seaweedfs_ports(ports: list[int]) -> list[str]:
    """Options that give SeaweedFS's inner servers these seven ports, the master's two first."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [f"-{name}={port}" for name, port in zip([*names, "s3.port.grpc"], ports, strict=True)]


def _seaweedfs_command(folder: Path, s3_port: int, other_ports: list[int]) -> list[str]:
    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    options = {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 100,
        "s3": "true",
        "s3.port": s3_port,
        "s3.port.iceberg": 0,
        "s3.config": "identities.json",
    }
    return [
        str(WEED),
        "server",
        *(f"-{name}={value}" for name, value in options.items()),
        *seaweedfs_ports(other_ports),
    ]


def _wait_for_bucket(endpoint: str, server: subprocess.Popen[bytes], log: Path) -> str:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    client = boto3.Session().client("s3", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1}))
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            return endpoint
        except (BotoCoreError, ClientError):
            time.sleep(0.3)
    raise RuntimeError(f"the S3 server did not start:\n{log.read_text()[-2000:]}")
