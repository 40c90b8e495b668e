"""MLflow: an experiment for each model, a run for each time that it is optimized, and the registry of champions."""

import logging
import os
from typing import TYPE_CHECKING

# MLflow reads some of these as it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
if logging.getLogger("tvmflow").level > logging.INFO:
    # A command without --verbose: failures reach the user as our errors, without tracebacks.
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
# With MLflow's 7 retries of 120 s each, one request to a hung server would take a quarter of an hour.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")

from tvmflow.support.lazy import lazy_names
from tvmflow.tracking.champions import bundle_roles, mark_pruned, promote, resolve, rollback
from tvmflow.tracking.client import RefusedError, TrackingError
from tvmflow.tracking.registry import Registry
from tvmflow.tracking.runs import Run, Tracker

if TYPE_CHECKING:
    from tvmflow.tracking.adopting import adopt
    from tvmflow.tracking.publishing import publish, recover

__all__ = [
    "RefusedError",
    "Registry",
    "Run",
    "Tracker",
    "TrackingError",
    "adopt",
    "bundle_roles",
    "mark_pruned",
    "promote",
    "publish",
    "recover",
    "resolve",
    "rollback",
]


# Publishing imports the search, which finding a champion must do without.
__getattr__ = lazy_names(__name__, {"adopting": "adopt", "publishing": "publish recover"})
