"""Keeps credentials out of text that is printed, logged or stored."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

_URL = re.compile(r"(?<=://)(?P<user>[^\s/'\"]*@)?(?P<place>[^\s?'\"]*)(?P<query>\?[^\s'\"]*)?")
_SECRET_NAME = re.compile(r"SECRET|PASSWORD|TOKEN$|API_KEY|AUTH_STRING|WEBHOOK_URL")
# Hiding a shorter value would garble ordinary words and numbers.
_SHORTEST_SECRET = 8


def scrub(text: str) -> str:
    """The text without the user, password and query of any URL, and without this environment's secrets."""
    text = _URL.sub(r"\g<place>", text)
    for secret in sorted(_secrets(), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def scrub_values(value: Any) -> Any:
    """The same for each text in a JSON value."""
    if isinstance(value, dict):
        return {key: scrub_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_values(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


@contextmanager
def scrubbed_errors() -> Iterator[None]:
    """Rewrite an error's message, and cut off causes that would show a secret in its traceback."""
    try:
        yield
    except Exception as raised:
        error: BaseException | None = raised
        while error is not None:
            error.args = tuple(scrub_values(list(error.args)))
            if notes := getattr(error, "__notes__", None):
                error.__notes__ = scrub_values(notes)
            cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
            if cause is not None and scrub(str(cause)) != str(cause):
                error.__cause__ = cause = None
            error = cause
        raise


def scrub_record(record: logging.LogRecord) -> bool:
    """A logging filter. The traceback becomes part of the message, so that no formatter renders it again."""
    message = record.getMessage()
    if record.exc_info:
        message += "\n" + logging.Formatter().formatException(record.exc_info)
    record.msg, record.args, record.exc_info, record.exc_text = scrub(message), None, None, None
    return True


def _secrets() -> set[str]:
    found = set()
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            found.add(value)
        elif (url := _URL.search(value)) and url["user"]:
            password = url["user"][:-1].partition(":")[2]
            found |= {password, unquote(password)}
    return {secret for secret in found if len(secret) >= _SHORTEST_SECRET}
