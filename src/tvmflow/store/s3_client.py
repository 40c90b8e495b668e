"""The boto3 client: its settings, its checksums and its keys."""

import base64
import hashlib
import os
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, NoCredentialsError

if TYPE_CHECKING:
    from botocore.credentials import Credentials
    from mypy_boto3_s3 import S3Client

R = TypeVar("R")


class _Connection(NamedTuple):
    client: "S3Client"
    credentials: "Credentials | None"

    @property
    def keys(self) -> object:
        return self.credentials and self.credentials.get_frozen_credentials()


def call(request: Callable[["S3Client"], R], connect_seconds: float, read_seconds: float) -> R:
    """boto3 reads a file of keys only once. So after a refusal they are read anew, and tried if they have changed."""
    environment = frozenset(variable for variable in os.environ.items() if variable[0].startswith("AWS_"))
    connect = partial(_connect, os.getpid(), environment, connect_seconds, read_seconds)
    used = connect()
    try:
        return request(used.client)
    except (ClientError, NoCredentialsError) as error:
        # By status, since the answer to HEAD has no body with a code.
        status = (
            error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(error, ClientError) else 401
        )
        if status not in (400, 401, 403):
            raise
        _connect.cache_clear()
        if (fresh := connect()).keys == used.keys:
            raise
    return request(fresh.client)


@cache
def _connect(
    process: int, environment: frozenset[tuple[str, str]], connect_seconds: float, read_seconds: float
) -> _Connection:
    """One for each process and AWS settings: a fork must not share its parent's connections."""
    config = Config(
        connect_timeout=connect_seconds,
        read_timeout=read_seconds,
        retries={"total_max_attempts": 1},
        # The default of 10 is less than a search's threads and an upload's parts use together.
        max_pool_connections=32,
    )
    if "AWS_REQUEST_CHECKSUM_CALCULATION" not in os.environ:
        # The default adds trailing checksums, which many servers other than Amazon's refuse or store as content.
        config = config.merge(Config(request_checksum_calculation="when_required"))
    session = boto3.Session()
    client = session.client("s3", config=config)
    for operation in ("PutObject", "UploadPart"):
        client.meta.events.register(f"before-parameter-build.s3.{operation}", _add_md5)
    return _Connection(client, session.get_credentials())


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    """A bucket with Object Lock takes no write without a checksum, and every server knows this one."""
    digest, body = hashlib.md5(usedforsecurity=False), params["Body"]
    if isinstance(body, bytes):
        digest.update(body)
    else:
        start = body.tell()
        while block := body.read(1 << 20):
            digest.update(block)
        body.seek(start)
    params["ContentMD5"] = base64.b64encode(digest.digest()).decode()
