"""The search: which task gets the next trials, which candidates it tries, and how they are measured."""

from tvmflow.tuning.options import OnMissing, Options

__all__ = ["OnMissing", "Options"]
