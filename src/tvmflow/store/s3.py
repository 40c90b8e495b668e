"""A store under a prefix of an S3 bucket."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tvmflow.errors import InputError
from tvmflow.store.base import NotFoundError, Store, StoreError, checked_key
from tvmflow.store.files import replacing, sha256_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# Some S3 servers accept a wrong checksum, so each object carries its own digest, which every read checks.
_DIGEST = "tvmflow-sha256"


class S3Store(Store):
    def __init__(self, uri: str) -> None:
        self.bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        if not self.bucket:
            raise InputError(f"{uri} names no bucket; write s3://bucket/prefix")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self.uri = f"s3://{self.bucket}/{self._prefix}".rstrip("/")

    def uri_of(self, key: str) -> str:
        return f"s3://{self.bucket}/{self._key(key)}"

    def put(self, key: str, data: bytes) -> None:
        with self._client("write", key) as client:
            metadata = {_DIGEST: hashlib.sha256(data).hexdigest()}
            client.put_object(Bucket=self.bucket, Key=self._key(key), Body=data, Metadata=metadata)

    def get(self, key: str) -> bytes:
        with self._client("read", key) as client:
            response = client.get_object(Bucket=self.bucket, Key=self._key(key))
            data = response["Body"].read()
        self._check_digest(key, response["Metadata"], hashlib.sha256(data).hexdigest())
        return data

    def put_file(self, key: str, path: Path) -> None:
        with self._client("write", key) as client:
            extra = {"Metadata": {_DIGEST: sha256_of(path)}}
            client.upload_file(str(path), self.bucket, self._key(key), extra, Config=TransferConfig(max_concurrency=4))

    def get_file(self, key: str, path: Path) -> None:
        with self._client("read", key) as client, replacing(path) as partial:
            response = client.get_object(Bucket=self.bucket, Key=self._key(key))
            with partial.open("wb") as file:
                shutil.copyfileobj(response["Body"], file, 1 << 20)
            self._check_digest(key, response["Metadata"], sha256_of(partial))

    def exists(self, key: str) -> bool:
        try:
            with self._client("read", key) as client:
                client.head_object(Bucket=self.bucket, Key=self._key(key))
        except NotFoundError:
            return False
        return True

    def list(self, prefix: str = "") -> Iterator[str]:
        with self._client("list", prefix) as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self._prefix + prefix)
            keys = [item["Key"].removeprefix(self._prefix) for page in pages for item in page.get("Contents", [])]
        # Not every server sorts its listing, and some list folders as objects.
        return iter(sorted(key for key in keys if key and not key.endswith("/")))

    def delete(self, key: str) -> None:
        with self._client("delete", key) as client:
            client.delete_object(Bucket=self.bucket, Key=self._key(key))

    def check(self) -> None:
        # Some servers create a missing bucket on the first write, which would hide a misspelt name.
        with self._client("list", "") as client:
            client.list_objects_v2(Bucket=self.bucket, Prefix=self._prefix, MaxKeys=1)
        super().check()

    def _key(self, key: str) -> str:
        return self._prefix + checked_key(key)

    def _check_digest(self, key: str, metadata: Mapping[str, str], digest: str) -> None:
        if {name.lower(): value for name, value in metadata.items()}.get(_DIGEST, digest) != digest:
            raise StoreError(f"{self.uri_of(key)} is damaged: its SHA-256 differs from the one written with it")

    @contextmanager
    def _client(self, action: str, key: str) -> Iterator["S3Client"]:
        uri = f"{self.uri}/{key}"
        try:
            yield _connect(os.getpid(), frozenset(v for v in os.environ.items() if v[0].startswith("AWS_")))
        except ClientError as error:
            code, message = (error.response.get("Error", {}).get(field, "") for field in ("Code", "Message"))
            if code == "NoSuchBucket":
                raise InputError(f"the S3 bucket {self.bucket} does not exist") from error
            if code in ("NoSuchKey", "404"):
                raise NotFoundError(f"{uri} does not exist") from error
            raise StoreError(f"cannot {action} {uri}: {message} ({code})") from error
        except (BotoCoreError, Boto3Error, OSError) as error:
            raise StoreError(f"cannot {action} {uri}: {error}") from error


@cache
def _connect(process: int, environment: frozenset[tuple[str, str]]) -> "S3Client":
    """One client for each process and AWS settings: a fork must not share its parent's connections."""
    retries = Config(retries={"mode": "standard", "total_max_attempts": 5}, connect_timeout=10, read_timeout=60)
    return boto3.Session().client("s3", config=retries)
