"""How a model is compiled, apart from its kernels' configurations."""

import difflib
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from tvmflow.compiler.pass_list import PASSES
from tvmflow.support.fields import Folder, Metavar
from tvmflow.support.named_values import pairs

Kernels = Annotated[
    Literal["auto", "compact", "stock"],
    Field(
        description="auto: kernel families where they apply. compact: only those that keep weights at their size. "
        "stock: stock lowering and MetaSchedule's space."
    ),
]


def _known_pass(name: str) -> str:
    known = {known.lower(): known for known in PASSES}
    if (key := name.strip().lower().replace("-", "_")) not in known:
        close = "".join(f"did you mean {known[match]}? " for match in difflib.get_close_matches(key, known, n=1))
        raise ValueError(
            f"there is no pass {name!r}; {close}The passes are {', '.join(PASSES)}".replace("; The", "; the")
        )
    return known[key]


def parse_range(text: str) -> tuple[str, int, int, int]:
    """A dimension's name, its least and most size, and the step between sizes."""
    match = re.fullmatch(r"\s*(.+?)\s*=\s*([0-9]{1,9}):([0-9]{1,9})(?::([0-9]{1,9}))?\s*", text)
    if not match or not 0 <= int(match[2]) <= int(match[3]) or not int(match[4] or 1):
        raise ValueError(f"{text!r} is not a range such as length=1:512 or height=32:1024:32")
    return match[1], int(match[2]), int(match[3]), int(match[4] or 1)


def _ranges(value: Any) -> tuple[str, ...]:
    """Each as `n=1:512`, from that, `{n: "1:512"}` or `{n: [1, 512]}`."""
    texts = []
    for name, span in pairs(value, "NAME=1:512"):
        parts = span if isinstance(span, list | tuple) else [span]
        parse_range(text := f"{name}={':'.join(str(part).strip().removesuffix('.0') for part in parts)}")
        texts.append(text)
    return tuple(texts)


class CompileOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kernels: Kernels = "auto"
    executor: Literal["vm", "graph"] = Field(
        "vm", description="What calls the kernels. vm: Relax's bytecode. graph: compiled code, for static shapes."
    )
    general: bool | None = Field(
        None, description="Add the general build, which runs the sizes that no bucket has. On where it can be made."
    )
    dim_range: Annotated[tuple[str, ...], BeforeValidator(_ranges), Metavar("NAME=RANGE")] = Field(
        (), description="The sizes of a dimension in the general build, such as length=1:512. Implies --general."
    )
    opt_level: int = Field(
        3, ge=0, le=3, description="0: stock lowering. 1: kernel families. 2: fusion. 3: Winograd and Strassen."
    )
    disable_pass: tuple[Annotated[str, AfterValidator(_known_pass), Metavar("NAME")], ...] = Field(
        (), description="Leave out a pass of the compiler. An unknown name lists them."
    )
    layout: Literal["nhwc", "nchw"] = Field(
        "nhwc", description="Of images between layers. With nchw, convolutions and pools go through stock lowering."
    )
    dump_ir: Folder | None = Field(None, description="Write the graph after each pass, and each kernel's code, here.")

    def runs(self, name: str) -> bool:
        """Whether the pass is on."""
        if (self.layout == "nchw" and PASSES[name].channels_last) or (
            self.kernels == "compact" and name == "fast_products"
        ):
            return False
        return PASSES[name].level <= self.opt_level and name not in self.disable_pass

    @property
    def takes_any_size(self) -> bool:
        return self.general is not False and not self.dim_range

    @property
    def wants_general(self) -> bool:
        """Whether it was asked for, so that it is an error to go without."""
        return bool(self.general or self.dim_range)


DEFAULT_OPTIONS = CompileOptions()
