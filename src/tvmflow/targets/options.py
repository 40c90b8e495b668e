"""The options of a job that say what to build for, and where to run it."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tvmflow.support.fields import Metavar
from tvmflow.targets import parsing


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5})", address, re.ASCII)
    if not match or not 0 < int(match[3]) < 1 << 16:
        raise ValueError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:9090")
    return match[1] or match[2], int(match[3])


def _target(value: Any) -> Any:
    if parsing.parse(value) is parsing.HOST:
        return "host"
    return json.dumps(dict(value), default=str) if isinstance(value, Mapping) else value.strip()


def _address(text: str) -> str:
    split_address(text := text.strip())
    return text


def _addresses(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(dict.fromkeys(part.strip() for item in items for part in str(item).split(",")))


def _command(text: str) -> str:
    if not shlex.split(text):
        raise ValueError("the command is empty")
    return text


def _key(text: str) -> str:
    # TVM's handshake splits the key at spaces.
    if not re.fullmatch(r"[!-~]{1,200}", text):
        raise ValueError(f"{text!r} is not a key: one word of ASCII")
    return text


Target = Annotated[str, BeforeValidator(_target), Metavar("TARGET")]
Address = Annotated[str, AfterValidator(_address), Metavar("HOST:PORT")]


class TargetOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    target: Target = Field(
        "host",
        description="What to build for: host (this machine, or the RPC device), a string such as "
        "'llvm -mcpu=core-avx2' or 'cuda -arch=sm_80', TVM's JSON, or a tag.",
    )
    target_host: Target | None = Field(
        None, description="The processor beside a CUDA target's GPU. Default: any of this machine's architecture."
    )
    cc: Annotated[str, AfterValidator(_command), Metavar("COMMAND")] | None = Field(
        None, description="The C compiler that links. Default: CC or cc, and for another architecture its cross gcc."
    )
    threads: int | None = Field(
        None, ge=1, le=1024, description="Threads that the model runs on. Default: the cores that tvmflow may use."
    )
    rpc: Annotated[tuple[Address, ...], BeforeValidator(_addresses)] = Field(
        (), description="HOST:PORT of a TVM RPC server to tune, verify and time on. Repeat it for more equal devices."
    )
    rpc_tracker: Address | None = Field(None, description="HOST:PORT of a TVM RPC tracker that lends such devices.")
    rpc_key: Annotated[str, AfterValidator(_key), Metavar("KEY")] | None = Field(
        None, description="The key that the RPC servers were started with."
    )

    @model_validator(mode="after")
    def _one_way_to_the_device(self) -> Self:
        if self.rpc and self.rpc_tracker:
            raise ValueError("give either --rpc or --rpc-tracker, not both")
        if self.rpc_tracker and not self.rpc_key:
            raise ValueError("--rpc-tracker needs --rpc-key, the key that its servers were started with")
        if self.rpc_key and not self.is_remote:
            raise ValueError("--rpc-key needs --rpc-tracker or --rpc")
        return self

    @property
    def is_remote(self) -> bool:
        return bool(self.rpc or self.rpc_tracker)

    @property
    def where(self) -> "TargetOptions":
        """These options alone, without the rest of a job."""
        return TargetOptions(**{name: getattr(self, name) for name in TargetOptions.model_fields})


HERE = TargetOptions()
