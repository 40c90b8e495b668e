"""TVM's lowering for an NVIDIA GPU, as a backend. Only the calls that build import TVM."""

from collections.abc import Sequence

from tvmflow.compiler.backends import stock
from tvmflow.compiler.backends.stock.backend import TvmLowering
from tvmflow.compiler.backends.stock.steps import Lowered
from tvmflow.compiler.passes import StockStep
from tvmflow.kernels import Task
from tvmflow.kernels.stock_task import StockTask
from tvmflow.records import Candidate, Trace
from tvmflow.support import isolation
from tvmflow.targets import cuda
from tvmflow_runtime.hardware import Hardware


class Cuda(TvmLowering):
    # CUDA's driver and compiler reserve far more than they use.
    bears_memory_limit = False
    # Each check makes a CUDA context, of hundreds of megabytes on the device.
    checks_in_parallel = False
    builds_for_any_size = False
    # What else the kernels call, TVM's runtime defines as the library is loaded.
    host_sources, kernel_sources, link_options = ("cuda.c", "packed.c"), (), ()

    def check_tools(self, hardware: Hardware) -> None:
        assert hardware.gpu
        cuda.check_compiler(hardware.gpu)

    def lower(self, step: StockStep, hardware: Hardware) -> Lowered:
        from tvmflow.compiler.backends.cuda.dialect import CudaDialect

        return stock.lower(step, hardware, CudaDialect())

    def object_code(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> bytes:
        from tvmflow.compiler.backends.cuda import compiling

        assert isinstance(task, StockTask) and isinstance(candidate, Trace)
        with isolation.building():
            return compiling.compile_kernel(task, hardware, candidate.json, symbol)

    def objects(self, codes: Sequence[bytes], hardware: Hardware) -> list[bytes]:
        from tvmflow.compiler.backends.cuda import compiling

        return compiling.objects(codes, hardware)

    def sources(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> dict[str, str]:
        return {"tir": task.computation}
