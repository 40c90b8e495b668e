"""Runs work on a job's device, and again if the device goes away meanwhile."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

from tvmflow import isolation
from tvmflow.errors import DeviceError
from tvmflow.isolation.locks import Cancel
from tvmflow.remote.lending import Loan, Unreachable, borrow, device_count
from tvmflow.remote.places import Place, RemotePlace
from tvmflow.remote.session import Session, open_session
from tvmflow.targets.device import Device
from tvmflow.targets.options import TargetOptions

R = TypeVar("R")
log = logging.getLogger(__name__)
# Long enough for a server, or a small board, to start again.
PATIENCE_SECONDS = 90.0
# A first contact that fails is more likely a wrong address.
FIRST_PATIENCE_SECONDS = 3.0
_PAUSE_SECONDS = 0.2
# Killing a client before its agent is up could take the server down.
_UNGUARDED_SECONDS = 1.0


def survey(where: TargetOptions, with_gpu: bool) -> list[Device]:
    """Each of the job's devices. A tracker lends the one that has been free for longest, so they come in turn."""

    def describe(where: TargetOptions) -> Device:
        with borrow(where) as loan, open_session(loan, where.cc) as session:
            return session.describe(with_gpu)

    count = _patiently(lambda: device_count(where), FIRST_PATIENCE_SECONDS)
    each = [where.model_copy(update={"rpc": (address,)}) for address in where.rpc] or [where] * count
    return [_patiently(partial(describe, one), FIRST_PATIENCE_SECONDS) for one in each]


def call(
    where: TargetOptions, architecture: str, function: Callable[..., R], *args: Any, cancel: Cancel | None = None
) -> R:
    """An isolated `function(*args, session)`. A lost connection says nothing about the work, so it is done again."""

    def attempt() -> R:
        with borrow(where, cancel) as loan:
            guarded = time.monotonic() + _UNGUARDED_SECONDS
            late_cancel = cancel and (lambda: time.monotonic() > guarded and cancel())
            result: R = isolation.call(_in_session, loan, where.cc, architecture, function, args, cancel=late_cancel)
            return result

    return _patiently(attempt, PATIENCE_SECONDS)


@contextmanager
def machine(where: TargetOptions) -> Iterator[Place]:
    """This machine, or one of the job's devices for the caller alone."""
    if not where.is_remote:
        yield Place()
        return

    def connect() -> tuple[Session, ExitStack]:
        with ExitStack() as stack:
            return stack.enter_context(open_session(stack.enter_context(borrow(where)), where.cc)), stack.pop_all()

    session, stack = _patiently(connect, PATIENCE_SECONDS)
    with stack:
        yield RemotePlace(session)


def on_machine(where: TargetOptions, work: Callable[[Place], R]) -> R:
    """Like `machine`, but the work starts again if the connection is lost."""

    def attempt() -> R:
        with machine(where) as place:
            return work(place)

    return _patiently(attempt, PATIENCE_SECONDS)


def _in_session(loan: Loan, cc: str | None, architecture: str, function: Callable[..., R], args: tuple[Any, ...]) -> R:
    with open_session(loan, cc, architecture) as session:
        return function(*args, session)


def _patiently(attempt: Callable[[], R], seconds: float) -> R:
    deadline = None
    while True:
        try:
            return attempt()
        except Unreachable as error:
            if deadline is None and seconds > FIRST_PATIENCE_SECONDS:
                log.info("%s; trying again", error)
            deadline = deadline or time.monotonic() + seconds
            if time.monotonic() >= deadline:
                raise DeviceError(str(error)) from None
        time.sleep(_PAUSE_SECONDS)
