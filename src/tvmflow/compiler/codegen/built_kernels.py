"""Chooses and compiles every kernel of a bundle's programs."""

from collections.abc import Sequence

from tvmflow.compiler.backends import lowering_for
from tvmflow.compiler.codegen.kernel_objects import compile_kernels
from tvmflow.compiler.planning.choices import Choice, PlanConfig
from tvmflow.compiler.planning.dispatch import Case, Dispatch
from tvmflow.compiler.planning.program import Instruction, Program
from tvmflow.compiler.planning.sharing import share_weights
from tvmflow.records import Record
from tvmflow.support import isolation
from tvmflow_runtime.hardware import Hardware


class BuiltKernels:
    """A choice that does not build has another in its place."""

    def __init__(
        self,
        buckets: Sequence[Program],
        dynamic: Sequence[Program],
        config: PlanConfig,
        hardware: Hardware,
        cc: str | None = None,
    ) -> None:
        fixed = [program for program in buckets if not program.is_dynamic]
        with isolation.building():
            wanted = config.choices(buckets, hardware)
            if len(fixed) > 1:
                wanted = share_weights(fixed, wanted, hardware, config.records)
            self._dispatch = Dispatch(dynamic, wanted, config, hardware)
        of_fixed = {step.task: wanted[step.task] for program in fixed for step in program.instructions}
        needed = {choice.symbol: choice for choice in (*of_fixed.values(), *self._dispatch.choices)}
        compiled = compile_kernels(list(needed.values()), hardware)
        self._in_place_of = {symbol: choice for symbol, (choice, _) in zip(needed, compiled, strict=True)}
        # Those of the programs with a fixed layout.
        self.by_task = {task: self._in_place_of[choice.symbol] for task, choice in of_fixed.items()}
        self.by_symbol: dict[str, Choice] = {choice.symbol: choice for choice, _ in compiled}
        codes = {choice.symbol: code for choice, code in compiled}
        with isolation.building():
            linkable = isolation.call(lowering_for(hardware).objects, list(codes.values()), hardware, cc)
        self.objects = {f"{stem}.o": code for stem, code in zip([*codes, "device_code"], linkable, strict=False)}

    def cases(self, step: Instruction) -> list[Case]:
        return [Case(condition, self._in_place_of[choice.symbol]) for condition, choice in self._dispatch.cases(step)]

    @property
    def records(self) -> list[Record]:
        return list({choice.task: choice.record for choice in self.by_symbol.values() if choice.record}.values())
