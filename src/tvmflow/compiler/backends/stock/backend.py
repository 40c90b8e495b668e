"""TVM's lowering for a processor, as a backend."""

from collections.abc import Sequence

from tvmflow.compiler.backends import stock
from tvmflow.compiler.backends.interface import Backend, llvm_sources
from tvmflow.compiler.backends.stock.steps import Lowered
from tvmflow.compiler.passes import StockStep
from tvmflow.kernels import Array, Task
from tvmflow.kernels.stock_task import StockTask
from tvmflow.records import Candidate, Trace
from tvmflow.support import isolation
from tvmflow.targets.objects import object_bytes
from tvmflow_runtime.hardware import Hardware


class TvmLowering(Backend):
    # MetaSchedule's space starts far from its best, and takes many more trials to get there.
    convergence = 1
    is_cheap_to_search = False
    # Of the runtime's C sources: the device's part of the host program, what kernels call, and what times one alone.
    host_sources: tuple[str, ...] = ("cpu.c",)
    kernel_sources: tuple[str, ...] = ("pool.c", "stand_ins.c", "top_k.c", "packed.c")
    trial_sources: tuple[str, ...] = ()
    link_options: tuple[str, ...] = ("-Wl,-z,defs",)

    def check_tools(self, hardware: Hardware) -> None:
        """Raise if a compiler other than the linker is needed and missing."""

    def lower(self, step: StockStep, hardware: Hardware) -> Lowered:
        return stock.lower(step, hardware)

    def default(self, task: Task, hardware: Hardware, max_inexactness: float) -> Trace:
        return Trace()

    def candidates(self, task: Task, hardware: Hardware) -> Sequence[Trace]:
        return ()

    def pack(self, task: Task, candidate: Candidate, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        return list(weights)

    def object_code(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> bytes:
        assert isinstance(task, StockTask) and isinstance(candidate, Trace)
        with isolation.building():
            return object_bytes(stock.build(task, hardware, candidate.json, symbol))

    def sources(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> dict[str, str]:
        assert isinstance(task, StockTask) and isinstance(candidate, Trace)
        with isolation.building():
            return llvm_sources(task.prim_func(), stock.build(task, hardware, candidate.json, symbol))
