"""Machine code that is slow to make, kept in the home between runs."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from tvmflow.support.files import replacing
from tvmflow.support.settings import Settings


def cached_code(key: str, make: Callable[[], bytes]) -> bytes:
    """A damaged entry is made again, and so is each where the home cannot be written."""
    kept = Settings().home / "cache/libraries" / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError):
        digest, _, code = kept.read_bytes().partition(b"\n")
        if digest.decode("latin-1") == hashlib.sha256(code).hexdigest():
            with suppress(OSError):
                kept.touch()  # prune goes by the last use
            return code
    code = make()
    with suppress(OSError), replacing(kept) as partial:
        partial.write_bytes(f"{hashlib.sha256(code).hexdigest()}\n".encode() + code)
    return code
