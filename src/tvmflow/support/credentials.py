"""Keeps credentials out of text that is printed, logged or stored."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

# A password may hold any character, so it runs to the last @ before a path's ?key=value query.
# In running text, a space, a double quote or the next URL ends it too.
_PASSWORD = r"(?:(?!{ends}|/[^/@?\s]*\?\w+=).)*"
_IN_TEXT, _IN_SETTING = _PASSWORD.format(ends=r'[\s"]|://'), _PASSWORD.format(ends="$")
# Plainly a host and its port, so that a later @ belongs to the path.
_HOST = r"(?:localhost|[\w-]+\.[\w.-]+|\[[\w:.]+\]):\d+/"
# Any but the one with which links to MLflow choose its view.
_QUERY = r"""\?(?!workflowType=machine_learning(?![\w&;=%]))[^\s'"]*"""
_URL = re.compile(rf"""(?<=://)(?:(?!{_HOST})[^\s/:"]*:{_IN_TEXT}@|[^\s/'"]*@)?(?P<place>[^\s?'"]*)(?:{_QUERY})?""")
_LOGIN = re.compile(
    rf"(?!https?://{_HOST})(?:(?P<scheme>[\w+.-]+)://)?(?P<login>[^/:]*:(?(scheme)|(?!/))(?P<password>{_IN_SETTING})@)"
)
_SECRET_NAME = re.compile(r"SECRET|PASSWORD|TOKEN$|API_KEY|AUTH_STRING|WEBHOOK_URL", re.IGNORECASE)
# In these, an address that lacks its scheme is still an address.
_SETTINGS = ("TVMFLOW_", "MLFLOW_", "PREFECT_", "AWS_")
_DATABASES = ("postgres", "mysql", "mariadb", "mssql")
# Hiding a shorter value would garble ordinary words and numbers.
_SHORTEST_SECRET = 8


def scrub(text: str) -> str:
    """The text without the user, password and query of any URL, and without this environment's secrets."""
    for secret, shown in _of_environment(frozenset(os.environ.items())):
        text = secret.sub(shown, text)
    return _URL.sub(r"\g<place>", text)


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


@lru_cache(maxsize=1)
def _of_environment(variables: frozenset[tuple[str, str]]) -> list[tuple[re.Pattern[str], str]]:
    """What to hide wherever it stands, and what to show in its place. The longest come first."""
    logins, secrets, pieces = set(), set(), set()
    for name, text in variables:
        value = text.strip()
        if _SECRET_NAME.search(name) and name.isupper():
            secrets.add(value)
            continue
        if "://" in value:
            secrets |= {item for key, item in parse_qsl(value.partition("?")[2]) if _SECRET_NAME.search(key)}
        if (url := _LOGIN.match(value)) and url["password"] and (url["scheme"] or name.startswith(_SETTINGS)):
            password = unquote(url["password"])
            logins |= {url["login"], repr(url["login"])[1:-1]}
            secrets |= {url["password"], password, quote(password, safe=""), quote_plus(password)}
            if name.startswith(_SETTINGS) and _parsed_password(value) != password:
                # Its client takes parts of the password for a host, a port or a path, and names them in its errors.
                pieces |= set(re.split(r"[/@:#?\[\]]", f"{url['password']}/{password}")) - {""}
    hidden = [(len(login), re.escape(login), "") for login in logins]
    hidden += [(len(secret), re.escape(secret), "***") for secret in secrets if len(secret) >= _SHORTEST_SECRET]
    hidden += [(len(piece), rf"(?i)(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***") for piece in pieces]
    return [(re.compile(pattern), shown) for _, pattern, shown in sorted(hidden, reverse=True)]


def _parsed_password(url: str) -> str | None:
    """As the URL's own client reads it. SQLAlchemy ends a password at its first @, the others at a /, ? or #."""
    try:
        if not url.startswith(_DATABASES):
            return unquote(urlsplit(url).password or "")
        from sqlalchemy import make_url

        return make_url(url).password
    except Exception:  # SQLAlchemy's refusals share no base class with ValueError
        return None
