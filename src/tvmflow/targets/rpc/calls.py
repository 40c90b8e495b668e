"""Runs work on a job's device, and again if the device goes away meanwhile."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar, cast

from tenacity import Future, RetryCallState, Retrying, retry_if_exception_type, wait_fixed

from tvmflow.support import isolation
from tvmflow.support.errors import DeviceError
from tvmflow.support.isolation.locks import Cancel
from tvmflow.targets.device import Device
from tvmflow.targets.options import TargetOptions
from tvmflow.targets.rpc.lending import Loan, Lost, Unreachable, borrow, device_count, last_served
from tvmflow.targets.rpc.session import Session, open_session

R = TypeVar("R")
log = logging.getLogger(__name__)
# Long enough for a server, or a small board, to start again.
PATIENCE_SECONDS = 90.0
# A first contact that fails is more likely a wrong address.
FIRST_PATIENCE_SECONDS = 3.0
_PAUSE_SECONDS = 0.2
# Work that takes its server down each time must not be repeated for ever.
MAX_LOST_SESSIONS = 5
# Killing a client before its agent is up could take the server down.
_UNGUARDED_SECONDS = 1.0


def survey(where: TargetOptions, with_gpu: bool) -> list[Device]:
    """Each of the job's devices. A tracker lends the one that has been free for longest, so they come in turn."""

    def describe(where: TargetOptions) -> Device:
        with borrow(where) as loan, open_session(loan, where.cc) as session:
            return session.describe(with_gpu)

    count = patiently(lambda: device_count(where), where, FIRST_PATIENCE_SECONDS)
    each = [where.model_copy(update={"rpc": (address,)}) for address in where.rpc] or [where] * count
    return [patiently(partial(describe, one), one, FIRST_PATIENCE_SECONDS) for one in each]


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

    return patiently(attempt, where)


@contextmanager
def connect(where: TargetOptions) -> Iterator[Session]:
    """One of the job's devices, for the caller alone."""

    def attempt() -> tuple[Session, ExitStack]:
        with ExitStack() as stack:
            return stack.enter_context(open_session(stack.enter_context(borrow(where)), where.cc)), stack.pop_all()

    session, stack = patiently(attempt, where)
    with stack:
        yield session


def _in_session(loan: Loan, cc: str | None, architecture: str, function: Callable[..., R], args: tuple[Any, ...]) -> R:
    with open_session(loan, cc, architecture) as session:
        return function(*args, session)


def patiently(attempt: Callable[[], R], where: TargetOptions, seconds: float | None = None) -> R:
    """Try until every address has been seen to fail for `seconds`. One that is only busy is worth any wait."""
    patience = PATIENCE_SECONDS if seconds is None else seconds
    addresses = (where.rpc_tracker,) if where.rpc_tracker else where.rpc
    first_failure: dict[str, float] = {}
    last_failure: dict[str, float] = {}
    lost, told = 0, set()

    def stays_down(address: str) -> bool:
        if address not in last_failure:
            return False
        return last_failure[address] - max(first_failure[address], last_served.get(address, 0.0)) >= patience

    def note_failure(state: RetryCallState) -> None:
        nonlocal lost
        error = cast(Unreachable, cast(Future, state.outcome).exception())
        address = error.address or addresses[0]
        last_failure[address] = time.monotonic()
        first_failure.setdefault(address, last_failure[address])
        lost += isinstance(error, Lost)
        if lost >= MAX_LOST_SESSIONS:
            raise DeviceError(f"{error}; the same work has now lost {lost} sessions") from None
        if all(map(stays_down, addresses)):
            raise DeviceError(str(error)) from None
        if str(error) not in told and patience > FIRST_PATIENCE_SECONDS:
            told.add(str(error))
            log.info("%s; trying again", error)

    return Retrying(retry=retry_if_exception_type(Unreachable), after=note_failure, wait=wait_fixed(_PAUSE_SECONDS))(
        attempt
    )
