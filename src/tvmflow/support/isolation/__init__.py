"""Runs native code where a crash or a hang cannot reach the caller, and keeps timings undisturbed."""

from tvmflow.support.isolation.client import Crashed, TimedOut, call, scratch, shutdown, start
from tvmflow.support.isolation.limits import limit_memory, time_limit
from tvmflow.support.isolation.locks import Cancelled, building, exclusive_timing
from tvmflow.support.isolation.memo import is_remembered, remembered

__all__ = [
    "Cancelled",
    "Crashed",
    "TimedOut",
    "building",
    "call",
    "exclusive_timing",
    "is_remembered",
    "limit_memory",
    "remembered",
    "scratch",
    "shutdown",
    "start",
    "time_limit",
]
