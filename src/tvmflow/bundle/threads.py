"""Exact thread counts on TVM's pool, with nobody pinned.

TVM keeps one pool for each calling thread. A pool is sized once, when it starts, and can later use fewer workers
but never more. Left alone it takes half of the cores, and pins its workers and the caller.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from tvmflow.bundle import runtime

T = TypeVar("T")
_SHARE_ALL_CORES = -3
# runtime.config_threadpool would start a pool of one worker, which could then never grow.
_SET_MAX_CONCURRENCY = "_ZN3tvm7runtime9threading17SetMaxConcurrencyEi"


class _Pool(threading.local):
    size = 0
    in_use = 0


_pool = _Pool()


def use_threads(count: int) -> bool:
    """Make kernels called from this thread use `count` threads. False if its pool has started with fewer."""
    if count == _pool.in_use:
        return True
    if count == 1:
        runtime.library()[_SET_MAX_CONCURRENCY](1)
    elif 0 < _pool.size < count:
        return False
    else:
        os.environ["TVM_BIND_THREADS"] = "0"
        # With binding off, only the length of the list of cores counts.
        runtime.function("runtime.config_threadpool")(_SHARE_ALL_CORES, count, [str(i) for i in range(count)])
        _pool.size = runtime.function("runtime.NumThreads")() if _pool.size == 0 else _pool.size
        if _pool.size < count:  # other code in this process started the pool
            _pool.in_use = 0
            return False
    _pool.in_use = count
    return True


def call_with_threads(count: int, function: Callable[..., T], *args: object) -> T:
    """Call kernels on `count` threads: from this thread if its pool is large enough, else from a stand-in."""
    if use_threads(count):
        return function(*args)
    return _stand_in(count).submit(function, *args).result()


@cache
def _stand_in(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "tvmflow-run", use_threads, (count,))


def _forget_workers() -> None:
    """A forked child inherits the pool but not its threads, and would wait for them for ever."""
    _pool.size, _pool.in_use = min(_pool.size, 1), 0
    _stand_in.cache_clear()


os.register_at_fork(after_in_child=_forget_workers)
