"""The options of a job that concern promotion."""

from pydantic import BaseModel


class PromotionOptions(BaseModel):
    pass
