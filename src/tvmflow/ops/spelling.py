"""Messages name a job's options as flags. This rewrites them for those who gave a job file or filled in the form."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from tvmflow.support.errors import TvmflowError

# A command to copy and a quoted name stay as they are.
_VERBATIM = r"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|tvmflow compile .*"""
_NAMED_VALUE = r"(?:'[^']*'|[^\s=']+)=[\w,:.]*[\w.]"
_FLAG = re.compile(rf"{_VERBATIM}|(?<![^\s(])(--[a-z-]+)(?![\w/=])((?: {_NAMED_VALUE}(?: \1(?= {_NAMED_VALUE}))?)*)")


@dataclass(frozen=True)
class Spelling:
    kind: Literal["flags", "keys", "form"]
    # The fields that flags gave, beside a job file.
    flagged: frozenset[str] = frozenset()

    def is_flag(self, field: str) -> bool:
        return self.kind == "flags" or field in self.flagged

    def name(self, field: str) -> str:
        if self.is_flag(field):
            return flag(field)
        return field if self.kind == "keys" else field.replace("_", " ").title()

    def rewrite(self, text: str) -> str:
        from tvmflow.ops.job import Job

        def respelled(match: re.Match[str]) -> str:
            field = (match[1] or "")[2:].replace("-", "_")
            if field not in Job.model_fields or self.is_flag(field):
                return match[0]
            name, values = self.name(field), match[2].replace(f" {match[1]}", "").strip()
            if self.kind == "keys":
                return f"`{name}: {values}`" if values else f"'{name}'"
            return f'`{values}` in "{name}"' if values else f'"{name}"'

        return text if self.kind == "flags" else _FLAG.sub(respelled, text)


FLAGS, KEYS, FORM = Spelling("flags"), Spelling("keys"), Spelling("form")
# One for the process, whose threads all serve one command or one run of a deployment.
current = FLAGS


def flag(field: str) -> str:
    return "--" + field.removeprefix("print_").replace("_", "-")


def use(spelling: Spelling) -> None:
    global current
    current = spelling


@contextmanager
def used(spelling: Spelling) -> Iterator[None]:
    previous = current
    use(spelling)
    try:
        with rewritten_errors():
            yield
    finally:
        use(previous)


@contextmanager
def rewritten_errors() -> Iterator[None]:
    try:
        yield
    except TvmflowError as error:
        error.args = tuple(current.rewrite(part) if isinstance(part, str) else part for part in error.args)
        raise
