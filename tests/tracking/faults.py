"""Faults to inject. Isolated calls import this module, so it stays light."""

import os
import signal


def crash(*_):
    os.kill(os.getpid(), signal.SIGKILL)


class Flaky:
    """An MLflow client that goes down once a run has begun: write number `last` takes effect, but gets no answer."""

    def __init__(self, client, last):
        self._client, self._left, self._begun = client, last, False

    def __getattr__(self, method):
        def call(*args, **options):
            if self._left:
                result = getattr(self._client, method)(*args, **options)
                self._left -= self._begun and not method.startswith(("get_", "search_"))
                self._begun |= method == "log_batch"
            if not self._left:
                raise ConnectionError("down")
            return result

        return call
