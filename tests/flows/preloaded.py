"""Imported by the process that `forks.Command` forks."""

import importlib
import os
import platform
import tempfile
from contextlib import suppress
from types import SimpleNamespace

from tvmflow.flows import client
from tvmflow.support.errors import TvmflowError
from tvmflow.support.isolation import worker
from tvmflow.support.lazy import long_lived
from tvmflow.support.settings import Settings

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
client.configure(Settings(), verbose=False)
_MODULES = (
    *worker._WARM_MODULES,
    "tvmflow.cli.app",
    "tvmflow.tracking.relocation",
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
# No test asserts a speed.
importlib.import_module("tvmflow.ops.stages")._BENCHMARK_SECONDS = 0.03
importlib.import_module("tvmflow.evaluation.timing")._REWARM_SECONDS = 0.003
importlib.import_module("tvmflow.ops.promotion.comparison")._TURN_SECONDS = 0.002
# Each command would compile the runtime's C sources anew.
with suppress(TvmflowError):
    native = importlib.import_module("tvmflow.compiler.codegen.native")
    native.runtime_objects(SimpleNamespace(gpu=None, architecture=platform.machine()), None)
tempfile.tempdir = None
