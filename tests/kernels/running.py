"""Runs one kernel in a child process, between pages that fault when touched."""

import ctypes
import mmap
import uuid
from functools import partial

import numpy as np

from tests.kernels.emulation import emulated
from tvmflow import kernels, targets
from tvmflow.bundle.kernel import load_kernel
from tvmflow.compiler.codegen import native
from tvmflow.support import isolation
from tvmflow.targets.objects import object_bytes
from tvmflow.targets.tvm_runtime import tensor


def _guarded(array, at_end):
    """A copy that starts just after a forbidden page, or ends as near to one as alignment allows."""
    array, page = np.ascontiguousarray(array).reshape(-1), mmap.PAGESIZE
    usable = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * page), np.uint8)
    memory[:] = 0xFF  # NaN, should a kernel use what lies beside its data
    for guard in (0, page + usable):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    start = page + (usable - array.nbytes) // 64 * 64 * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype)
    copy[:] = array
    return copy, memory[start + array.nbytes : page + usable]


def linked(module, hardware):
    """The module's kernel on the pool that bundles use. It sets the number of threads in the environment."""
    path = isolation.scratch() / f"{uuid.uuid4().hex}.so"
    native.link_kernel([object_bytes(module)], path, hardware, None)
    return load_kernel(path, hardware.threads)


def _run(task, config, hardware, calls):
    kernels.LEAST_THREADED_CYCLES = 0  # so that small tasks are shared among threads too
    module = kernels.build(task, config, hardware)
    kernel = linked(emulated(module) if targets.obstacle(hardware, targets.HERE) else module, hardware)
    return [
        _call(partial(kernel, *sizes), task.at(sizes) if sizes else task, config, hardware, inputs, weights)
        for sizes, inputs, weights in calls
    ]


def _call(kernel, task, config, hardware, inputs, weights):
    arrays = [*inputs, *kernels.pack(task, config, hardware, weights), np.zeros(*task.output_type)]
    for at_end in (False, True):
        copies, margins = zip(*(_guarded(array, at_end) for array in arrays), strict=True)
        kernel(*map(tensor, copies))
        assert (margins[-1] == 0xFF).all(), "wrote past the output"
    return copies[-1].reshape(task.output_type.shape).copy()


def run_kernel(task, config, hardware, inputs, weights=()):
    return run_open_kernel(task, config, hardware, [((), inputs, weights)])[0]


def run_open_kernel(task, config, hardware, calls):
    """One output for each call of (sizes, inputs, weights)."""
    return isolation.call(_run, task, config, hardware, calls, timeout=120)
