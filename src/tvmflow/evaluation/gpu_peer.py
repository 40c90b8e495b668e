"""ONNX Runtime's CUDA provider at its best for latency, numpy in and numpy out. The processor never stands in."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tvmflow.evaluation.peers import Inputs, Run, onnxruntime_session
from tvmflow.support import isolation
from tvmflow.support.errors import UnsupportedError
from tvmflow.support.timing import repeat, seconds_of
from tvmflow_runtime.machine import usable_cores

PROVIDER = "CUDAExecutionProvider"
_TRIAL_SECONDS, _WARM_UP_RUNS = 0.1, 3
# Of the largest output: other settings choose other algorithms.
_AGREEMENT = 2e-2


def on_gpu(name: str, path: Path, inputs: Inputs, tf32: bool) -> Run:
    """The fastest of its two layouts, each with and without a CUDA graph. Without `tf32`, it keeps to float32."""
    if name != "onnxruntime":
        raise UnsupportedError("it does not run on NVIDIA's GPUs")
    import onnxruntime as ort

    if PROVIDER not in ort.get_available_providers():
        raise UnsupportedError("it has no CUDA provider: install onnxruntime-gpu in place of onnxruntime")
    ort.preload_dlls()  # those of NVIDIA's wheels
    feed = dict(inputs)

    def session(**settings: int) -> Any:
        options = {key: str(value) for key, value in {"use_tf32": int(tf32), **settings}.items()}
        made = onnxruntime_session(path, usable_cores(), inputs, (PROVIDER, options))
        if PROVIDER not in made.get_providers():
            raise UnsupportedError(
                "its CUDA provider did not start: it needs cuDNN 9 and the CUDA that it was built for"
            )
        return made

    runs: list[Run] = [partial(session().run, None, feed)]
    expected: Any = runs[0]()
    for nhwc, graph in ((1, 0), (0, 1), (1, 1)):
        # A graph cannot hold a model that has branches, or nodes on the processor.
        with suppress(Exception):
            other = session(prefer_nhwc=nhwc, enable_cuda_graph=graph)
            run = _bound(other, feed, expected) if graph else partial(other.run, None, feed)
            outputs: Any = [run() for _ in range(_WARM_UP_RUNS)][-1]
            runs += [run] * all(map(_agree, outputs, expected))
    with isolation.exclusive_timing():
        return min(runs, key=lambda run: min(repeat(partial(seconds_of, run), _TRIAL_SECONDS, _WARM_UP_RUNS)))


def _bound(session: Any, feed: Inputs, like: list[Any]) -> Run:
    """A graph needs its tensors at fixed places on the device."""
    from onnxruntime import OrtValue

    binding, arrays = session.io_binding(), {name: np.array(array, order="C") for name, array in feed.items()}
    given = {name: OrtValue.ortvalue_from_numpy(array, "cuda", 0) for name, array in arrays.items()}
    results = [OrtValue.ortvalue_from_numpy(np.zeros_like(array), "cuda", 0) for array in like]
    for name, value in given.items():
        binding.bind_ortvalue_input(name, value)
    for port, value in zip(session.get_outputs(), results, strict=True):
        binding.bind_ortvalue_output(port.name, value)

    def run() -> object:
        for name, value in given.items():
            value.update_inplace(arrays[name])
        session.run_with_iobinding(binding)
        return [value.numpy() for value in results]

    return run


def _agree(output: Any, expected: Any) -> bool:
    largest = np.abs(np.nan_to_num(expected.astype(np.float64), posinf=0, neginf=0)).max(initial=0)
    return output.shape == expected.shape and np.allclose(output, expected, 0, _AGREEMENT * largest, equal_nan=True)
