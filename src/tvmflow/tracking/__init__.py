"""MLflow: an experiment for each model, and a run for each time that it is optimized."""

from tvmflow.tracking.runs import Run, Tracker, TrackingError

__all__ = ["Run", "Tracker", "TrackingError"]
