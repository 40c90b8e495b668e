"""The connection to MLflow, and its errors as ours."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.entities.paged_list import PagedList
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_chain, wait_fixed

from tvmflow.support.credentials import scrub, scrub_record
from tvmflow.support.errors import TvmflowError
from tvmflow.support.settings import Settings

T = TypeVar("T")
MISSING = "RESOURCE_DOES_NOT_EXIST"
_PAUSES_SECONDS = (1.0, 4.0)
_REFUSALS = (MISSING, "RESOURCE_ALREADY_EXISTS", "INVALID_PARAMETER_VALUE", "INVALID_STATE")
# MLflow prints its database's errors by itself.
for _handler in logging.getLogger("mlflow").handlers:
    _handler.addFilter(scrub_record)


class TrackingError(TvmflowError):
    """MLflow cannot be reached, or refused a request."""


class RefusedError(TrackingError):
    """MLflow refused a request, and would refuse it again."""


class Link:
    """A tracking server, or a database whose artifacts are in `home`. Raises at once if it does not answer."""

    def __init__(self, uri: str, home: Path | None) -> None:
        self.uri = uri
        with self.explained(), ExitStack() as stack:
            if home:
                # Two first runs would both create the tables.
                stack.enter_context(FileLock(home / "mlflow/database.lock"))
            self.client = MlflowClient(uri)
            self.client.search_experiments(max_results=1)
            self.client.search_registered_models(max_results=1)
            if home:
                from tvmflow.tracking import relocation  # it loads SQLAlchemy, which a server's client does without

                relocation.follow(home, uri)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except TvmflowError:
            raise
        except Exception as error:  # the client passes on what its database, HTTP and artifact libraries raise
            kind = RefusedError if code_of(error) in _REFUSALS else TrackingError
            # Not chained: the cause spells out the URL with its password.
            raise kind(f"MLflow at {scrub(self.uri)}: {' '.join(scrub(str(error)).split())[:400]}") from None


class Connection(Link):
    """The tracking server or database of the settings."""

    def __init__(self, through_up: bool = False) -> None:
        settings = Settings()
        is_server = settings.tracking_uri.startswith(("http://", "https://", "databricks"))
        # With no server, MLflow would put artifacts into the current folder.
        self.artifacts = None if is_server else (settings.folder("mlflow") / "artifacts").as_uri()
        # Opening the database takes over a second of imports.
        self._shortcut = settings.mlflow_shortcut if through_up else None
        if self._shortcut:
            super().__init__(self._shortcut, None)
        else:
            super().__init__(settings.tracking_uri, None if is_server else settings.home)

    @contextmanager
    def explained(self) -> Iterator[None]:
        if self._shortcut and self._shortcut != Settings().mlflow_shortcut:  # `tvmflow up` has ended
            Connection.__init__(self)
        with super().explained():
            yield


def retrying(attempt: Callable[[], T]) -> T:
    """MLflow's client repeats reads and upserts, but not what creates or deletes. `attempt` must bear repeating."""
    return Retrying(
        retry=retry_if_exception(
            lambda error: isinstance(error, TrackingError) and not isinstance(error, RefusedError)
        ),
        wait=wait_chain(*map(wait_fixed, _PAUSES_SECONDS)),
        stop=stop_after_attempt(len(_PAUSES_SECONDS) + 1),
        reraise=True,
    )(attempt)


def code_of(error: Exception) -> str | None:
    return getattr(error, "error_code", None)


def pages(search: Callable[..., PagedList[T]], *args: Any, **options: Any) -> Iterator[T]:
    """Every result: MLflow's searches give one page at a time."""
    token = None
    while True:
        page = search(*args, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return
