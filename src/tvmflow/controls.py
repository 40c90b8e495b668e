"""How a model is compiled, apart from its kernels' configurations."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Kernels = Annotated[
    Literal["auto", "compact", "stock"],
    Field(
        description="auto: kernel families where they apply. compact: only those that keep weights at their size. "
        "stock: stock lowering and MetaSchedule's space."
    ),
]


class Controls(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kernels: Kernels = "auto"
    executor: Literal["vm", "graph"] = Field(
        "vm", description="What calls the kernels. vm: Relax's bytecode. graph: compiled code, for static shapes."
    )


DEFAULT_CONTROLS = Controls()
