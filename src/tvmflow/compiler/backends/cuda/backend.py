"""TVM's lowering for an NVIDIA GPU, as a backend. Only the calls that build import TVM."""

from collections.abc import Sequence

from tvmflow.compiler.backends import stock
from tvmflow.compiler.backends.cuda.families import CudaFamilies, is_of_a_family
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
    bears_memory_limit, checks_in_parallel = CudaFamilies.bears_memory_limit, CudaFamilies.checks_in_parallel
    # Beside the families' kernels, DLight's untuned schedules add up.
    is_cheap_to_search = True
    host_sources, kernel_sources, trial_sources = ("replay.c",), ("cuda.c", "packed.c"), ("gpu_trial.c",)
    # What else the kernels call, TVM's runtime defines as the library is loaded.
    link_options = ()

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

    def objects(self, codes: Sequence[bytes], hardware: Hardware, cc: str | None = None) -> list[bytes]:
        """A whole build's codes come here, those of the families too."""
        from tvmflow.compiler.backends.cuda import compiling

        own = iter(CudaFamilies().objects(list(filter(is_of_a_family, codes)), hardware, cc))
        lowered = iter(compiling.objects((code for code in codes if not is_of_a_family(code)), hardware))
        return [*(next(own if is_of_a_family(code) else lowered) for code in codes), *lowered]

    def sources(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> dict[str, str]:
        return {"tir": task.computation}
