"""Values by name, such as shapes by input, in each form that a flag, a job file or a form's field gives them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

# One NAME=VALUE before another in the same text.
_FIRST_OF_SEVERAL = re.compile(
    r"(.+?=[^=]*?[^\s=,;])(?:\s*[;\n]\s*|,?\s+(?=(?:--[\w-]+ +)?(?:'[^']*'|[^\s=]+)\s*=))(?=.*=)", re.S
)
_PASTED_FLAG = re.compile(r"^--(?:shape|dim|dim-range|state) +")


def pairs(value: Any, example: str) -> Iterator[tuple[str, Any]]:
    """From a mapping, its JSON, a text of one or more `NAME=VALUE`, or a list of such."""
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str) and item.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                item = json.loads(item)
        if isinstance(item, Mapping):
            yield from ((str(name), values) for name, values in item.items())
            continue
        for text in _split(str(item)):
            name, _, values = _PASTED_FLAG.sub("", text.strip()).rpartition("=")
            if not (name := re.sub(r"^'(.+)'$", r"\1", name.strip())):
                raise ValueError(f"{item!r} has no name; write {example}")
            yield name, values


def _split(text: str) -> Iterator[str]:
    while match := _FIRST_OF_SEVERAL.match(text):
        yield match[1]
        text = text[match.end() :]
    yield text
