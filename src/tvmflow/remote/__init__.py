"""Devices behind TVM's RPC servers and trackers."""

from tvmflow.remote.calls import call, machine, on_machine, survey
from tvmflow.remote.lending import device_count
from tvmflow.remote.places import Place
from tvmflow.remote.session import Session

__all__ = ["Place", "Session", "call", "device_count", "machine", "on_machine", "survey"]
