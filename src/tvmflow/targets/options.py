"""The options of a job that say what to build for, and where to run it."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field


def _host(target: str) -> str:
    if target.lower() != "host":
        raise ValueError(f"only 'host', the machine that tvmflow runs on, is supported, not {target!r}")
    return "host"


class TargetOptions(BaseModel):
    target: Annotated[str, AfterValidator(_host)] = Field("host", description="What to build for: host, this machine.")
    threads: int | None = Field(
        None, ge=1, le=1024, description="Threads that the model runs on. Default: the cores that tvmflow may use."
    )
