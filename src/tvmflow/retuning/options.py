"""The options of a job that concern retuning."""

from pydantic import BaseModel


class RetuningOptions(BaseModel):
    pass
