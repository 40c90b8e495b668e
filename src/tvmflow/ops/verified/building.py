"""Builds one model again and again, each time under another PlanConfig."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tvmflow.compiler import pipeline
from tvmflow.compiler.frontend import Imported
from tvmflow.compiler.options import CompileOptions
from tvmflow.compiler.planning.choices import PlanConfig
from tvmflow.compiler.planning.program import Program, make_programs
from tvmflow.support import isolation
from tvmflow.targets import TargetOptions
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.manifest import Manifest

# Up to so many bytes of weights, the plans are kept for another build.
KEPT_BYTES = 256 << 20


def plan(imported: Imported, hardware: Hardware, options: CompileOptions) -> list[Program]:
    with isolation.building():
        return make_programs(imported, hardware, options)


@dataclass
class Builder:
    imported: Imported
    hardware: Hardware
    options: CompileOptions
    where: TargetOptions
    name: str
    search_id: str | None = None
    _programs: Sequence[Program] = ()
    _builds: int = 0
    # Empty until it is planned.
    _general: tuple[Program | None, ...] = ()

    @property
    def programs(self) -> Sequence[Program]:
        self._programs = self._programs or plan(self.imported, self.hardware, self.options)
        return self._programs

    @property
    def general(self) -> Program | None:
        programs = self.programs
        with isolation.building():
            self._general = self._general or (
                pipeline.general_of(programs, self.imported, self.hardware, self.options),
            )
        return self._general[0]

    def build(self, config: PlanConfig, folder: Path, *, general: bool = True, final: bool = False) -> Manifest:
        """Only a build that may be the `final` one writes the compiler's dumps."""
        changes: dict[str, object] = {} if final else {"dump_ir": None}
        manifest = pipeline.build(
            self.imported,
            self.hardware,
            folder,
            name=self.name,
            config=config,
            search_id=self.search_id,
            options=self.options.model_copy(update=changes),
            programs=self.programs,
            general=self.general if general else None,
            where=self.where,
        )
        self._builds += 1
        # The plans hold a copy of the weights, verifying loads another, and most models are built only once.
        if self._builds == 1 and manifest.weights_bytes > KEPT_BYTES:
            self._programs, self._general = (), tuple(p for p in self._general if p is None)
            gc.collect()
        return manifest

    def leave_out_general(self) -> None:
        self._general = (None,)

    def of(self, imported: Imported) -> "Builder":
        """For another model, such as a part of this one."""
        return replace(self, imported=imported, _programs=(), _builds=0, _general=())
