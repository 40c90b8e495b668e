"""Faults to inject. Isolated calls import this module, so it stays light."""

import os
import signal


def crash(*_):
    os.kill(os.getpid(), signal.SIGKILL)


class Flaky:
    """An MLflow client that goes down for good: call number `count` of `method` takes effect, but gets no answer."""

    def __init__(self, client, method, count=1):
        self._client, self._method, self._left = client, method, count

    def __getattr__(self, method):
        def call(*args, **options):
            if self._left:
                result = getattr(self._client, method)(*args, **options)
                self._left -= method == self._method
            if not self._left:
                raise ConnectionError("down")
            return result

        return call
