"""A store under a prefix of an S3 bucket."""

import copy
import hashlib
import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig, create_transfer_manager
from botocore import exceptions
from tenacity import RetryCallState, retry, retry_if_exception_type, wait_random_exponential
from urllib3.exceptions import HTTPError

from tvmflow.store import s3_client
from tvmflow.store.base import DamagedError, Entry, NotFoundError, Store, StoreError, UnavailableError, checked_key
from tvmflow.support.credentials import scrub
from tvmflow.support.errors import InputError, TvmflowError
from tvmflow.support.files import replacing
from tvmflow_runtime.files import sha256_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

R = TypeVar("R")
# botocore's own retries are off. They give up before a server has restarted, never cover a body that breaks off, and
# would multiply each of these limits.
PATIENCE_SECONDS = 30.0
CONNECT_SECONDS, READ_SECONDS = 5.0, 20.0
# Some S3 servers accept a wrong checksum, so each object carries its own digest, which every read checks.
_DIGEST = "tvmflow-sha256"
# botocore passes on urllib3's own error where TLS fails within a body.
_BROKEN_CONNECTION = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError)
_FAILURES = (exceptions.ClientError, exceptions.BotoCoreError, Boto3Error, HTTPError, OSError, ValueError)
_PASSING = ("RequestTimeout", "SlowDown", "InternalError", "Throttling", "ThrottlingException", "BadDigest")
_WRONG_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_KEYS_ADVICE = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


class S3Store(Store):
    def __init__(self, uri: str) -> None:
        self.bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        if not self.bucket:
            raise InputError(f"{uri} names no bucket; write s3://bucket/prefix")
        if "@" in self.bucket or ":" in self.bucket:
            raise InputError("write s3://bucket/prefix; a server goes in AWS_ENDPOINT_URL and keys in AWS_* variables")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._patience = PATIENCE_SECONDS
        self.uri = f"s3://{self.bucket}/{self._prefix}".rstrip("/")

    def uri_of(self, key: str) -> str:
        return f"s3://{self.bucket}/{self._key(key)}"

    def put(self, key: str, data: bytes) -> None:
        digest = {_DIGEST: hashlib.sha256(data).hexdigest()}
        self._call(
            "write", key, lambda s3: s3.put_object(Bucket=self.bucket, Key=self._key(key), Body=data, Metadata=digest)
        )

    def get(self, key: str) -> bytes:
        def read(s3: "S3Client") -> bytes:
            response = s3.get_object(Bucket=self.bucket, Key=self._key(key))
            data = response["Body"].read()
            self._check_digest(key, response["Metadata"], hashlib.sha256(data).hexdigest())
            return data

        return self._call("read", key, read)

    def put_file(self, key: str, path: Path) -> None:
        def upload(s3: "S3Client") -> None:
            extra = {"Metadata": {_DIGEST: sha256_of(path)}}
            # Not `upload_file`, whose error at times loses the server's answer, which tells an outage from a refusal.
            with create_transfer_manager(s3, TransferConfig(max_concurrency=4)) as transfers:
                transfers.upload(str(path), self.bucket, self._key(key), extra).result()

        self._call("write", key, upload, is_file=True)

    def get_file(self, key: str, path: Path) -> None:
        def download(s3: "S3Client") -> None:
            response = s3.get_object(Bucket=self.bucket, Key=self._key(key))
            with replacing(path) as partial:
                with partial.open("wb") as file:
                    shutil.copyfileobj(response["Body"], file, 1 << 20)
                self._check_digest(key, response["Metadata"], sha256_of(partial))

        self._call("download", key, download, is_file=True)

    def exists(self, key: str) -> bool:
        try:
            self._call("read", key, lambda s3: s3.head_object(Bucket=self.bucket, Key=self._key(key)))
        except NotFoundError:
            return False
        return True

    def entries(self, prefix: str = "") -> Iterator[Entry]:
        def list_pages(s3: "S3Client") -> list[Entry]:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self._prefix + prefix)
            return [
                Entry(item["Key"].removeprefix(self._prefix), item["Size"], item["LastModified"].timestamp())
                for page in pages
                for item in page.get("Contents", [])
            ]

        # Not every server sorts its listing, and some list folders as objects.
        return iter(sorted(e for e in self._call("list", prefix, list_pages) if e.key and not e.key.endswith("/")))

    def delete(self, key: str) -> None:
        self._call("delete", key, lambda s3: s3.delete_object(Bucket=self.bucket, Key=self._key(key)))

    def impatient(self) -> Self:
        store = copy.copy(self)
        store._patience = min(self._patience, 2.0)
        return store

    def check(self) -> None:
        # Some servers create a missing bucket on the first write, which would hide a misspelt name.
        self.impatient()._call(
            "list", "", lambda s3: s3.list_objects_v2(Bucket=self.bucket, Prefix=self._prefix, MaxKeys=1)
        )
        super().check()

    def _key(self, key: str) -> str:
        return self._prefix + checked_key(key)

    def _check_digest(self, key: str, metadata: Mapping[str, str], digest: str) -> None:
        if {name.lower(): value for name, value in metadata.items()}.get(_DIGEST, digest) != digest:
            raise DamagedError(f"{self.uri_of(key)} is damaged: its SHA-256 differs from the one written with it")

    def _call(self, action: str, key: str, request: Callable[["S3Client"], R], is_file: bool = False) -> R:
        """Every request here may be repeated: it reads, or it writes or deletes a whole object."""

        first_failure = math.inf

        def is_out_of_patience(state: RetryCallState) -> bool:
            nonlocal first_failure
            first_failure = min(first_failure, state.seconds_since_start or 0)
            # A large file may be on its way for longer than all of the patience before it first breaks off.
            return (state.seconds_since_start or 0) - first_failure * is_file >= self._patience

        @retry(
            retry=retry_if_exception_type(UnavailableError),
            wait=wait_random_exponential(multiplier=0.25, min=0.1, max=min(5, self._patience / 4)),
            stop=is_out_of_patience,
            reraise=True,
        )
        def attempt() -> R:
            try:
                return s3_client.call(request, CONNECT_SECONDS, READ_SECONDS)
            except _FAILURES as error:
                failure = self._explain(error, action, f"{self.uri}/{key}")
            raise failure  # without its cause, whose text may hold a URL's password

        return attempt()

    def _explain(self, error: BaseException, action: str, uri: str) -> TvmflowError:
        if not isinstance(error, exceptions.ClientError):
            if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
                return StoreError(f"cannot {action} {uri}: no S3 keys were found; {_KEYS_ADVICE}")
            # A certificate that does not verify will not mend itself.
            passing = isinstance(error, _BROKEN_CONNECTION) and "CERTIFICATE_VERIFY_FAILED" not in str(error)
            return (UnavailableError if passing else StoreError)(f"cannot {action} {uri}: {scrub(str(error))}")
        code, message = (str(error.response.get("Error", {}).get(field, "")) for field in ("Code", "Message"))
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if code == "NoSuchBucket":
            return InputError(f"the S3 bucket {self.bucket} does not exist")
        if code in ("NoSuchKey", "404"):
            return NotFoundError(f"{uri} does not exist")
        text = f"cannot {action} {uri}: {scrub(message)} ({code})"
        if status in (408, 429, 500, 502, 503, 504) or code in _PASSING:
            return UnavailableError(text)
        return StoreError(f"{text}; {_KEYS_ADVICE}" if code in _WRONG_KEYS else text)
