"""The ways to turn a task into machine code, and the one place that chooses among them."""

from tvmflow.compiler.backends.cuda.backend import Cuda
from tvmflow.compiler.backends.cuda.families import CudaFamilies
from tvmflow.compiler.backends.families import Families
from tvmflow.compiler.backends.interface import Backend
from tvmflow.compiler.backends.stock.backend import TvmLowering
from tvmflow.compiler.options import CompileOptions
from tvmflow.kernels import Task
from tvmflow.kernels.stock_task import StockTask
from tvmflow_runtime.hardware import Hardware

__all__ = ["FAMILIES", "Backend", "backend_for", "lowering_for", "resolve"]

FAMILIES, _LOWERING, _CUDA_FAMILIES, _CUDA = Families(), TvmLowering(), CudaFamilies(), Cuda()
# They make tasks that only a processor's families take.
_NOT_ON_A_GPU = ("find_blockwise_layers", "find_recurrences", "find_grids", "narrow_weights", "find_caches")


def backend_for(task: Task, hardware: Hardware) -> Backend:
    if isinstance(task, StockTask):
        return lowering_for(hardware)
    return _CUDA_FAMILIES if hardware.gpu else FAMILIES


def lowering_for(hardware: Hardware) -> TvmLowering:
    """The backend of the tasks that no family takes. It also knows what a whole build needs on its device."""
    return _CUDA if hardware.gpu else _LOWERING


def resolve(options: CompileOptions, hardware: Hardware) -> CompileOptions:
    """The options in force, for the compiler and the search alike."""
    if not hardware.gpu:
        return options
    return options.model_copy(update={"disable_pass": tuple(dict.fromkeys((*options.disable_pass, *_NOT_ON_A_GPU)))})
