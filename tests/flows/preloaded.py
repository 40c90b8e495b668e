"""Imported by the process that `forks.Command` forks."""

import importlib
import os
import tempfile

from tvmflow.flows import client
from tvmflow.support.isolation import worker
from tvmflow.support.lazy import long_lived
from tvmflow.support.settings import Settings

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
client.configure(Settings(), verbose=False)
_MODULES = (
    *worker._WARM_MODULES,
    "tvmflow.cli.app",
    "tvmflow.flows.retune",
    "tvmflow.flows.launch",
    "tvmflow.ops.report.live",
    "prefect.flow_engine",
    "prefect.task_engine",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.pyfunc",
)
with long_lived():
    for module in _MODULES:
        importlib.import_module(module)
tempfile.tempdir = None
# No test asserts a speed.
importlib.import_module("tvmflow.ops.stages")._BENCHMARK_SECONDS = 0.03
