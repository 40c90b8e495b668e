"""Other runtimes at their best settings for latency: float32, static shapes, numpy in and numpy out."""

import importlib.util
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tvmflow.support.errors import InputError

Inputs = Mapping[str, NDArray[Any]]
Run = Callable[[], object]


def onnxruntime(path: Path, inputs: Inputs, threads: int) -> Run:
    session, feed = onnxruntime_session(path, threads, inputs), dict(inputs)
    return lambda: session.run(None, feed)


def onnxruntime_session(
    path: Path, threads: int, inputs: Inputs | None = None, provider: Any = "CPUExecutionProvider"
) -> Any:
    """Compiled for the shapes of the inputs, if any are given."""
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(Path(path).parent))
    start = partial(ort.InferenceSession, sess_options=options, providers=[provider], enable_fallback=False)
    # It also infers shapes in a branch that these inputs never take, and may refuse them there.
    with suppress(ort.capi.onnxruntime_pybind11_state.Fail):
        if inputs:
            return start(_with_static_inputs(path, inputs))
    return start(path)


def openvino(path: Path, inputs: Inputs, threads: int) -> Run:
    import openvino as ov

    core = ov.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        # Else it uses fewer threads than asked where the cores on offer are siblings.
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    feed = dict(inputs)
    return lambda: request.infer(feed, share_inputs=True)


PEERS: dict[str, Callable[[Path, Inputs, int], Run]] = {"onnxruntime": onnxruntime, "openvino": openvino}


def check_peers(names: Iterable[str]) -> None:
    for name in names:
        if name not in PEERS:
            raise InputError(f"unknown peer {name!r}; the peers are {', '.join(PEERS)}")
        if importlib.util.find_spec(name) is None:
            raise InputError(f"{name} is not installed: pip install {name}")


def _with_static_inputs(path: Path, inputs: Inputs) -> bytes:
    """Axis by axis, and not by the names of dimensions: exporters give unequal axes one name, such as `?`."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    for value in (value for value in model.graph.input if value.name in inputs):
        for dim, extent in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=False):
            dim.dim_value = extent
    return bytes(model.SerializeToString())
