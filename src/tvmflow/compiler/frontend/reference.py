"""The outputs that a build must reproduce."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tvmflow.compiler.frontend.long_means import LARGE_INPUT, widen_means
from tvmflow.compiler.frontend.rounded_inputs import spell_roundings
from tvmflow.compiler.frontend.unsigned import make_weights_unsigned
from tvmflow.compiler.frontend.values import Array
from tvmflow.compiler.frontend.weights import save_models
from tvmflow.support.errors import InputError

Tensors = dict[str, Array]


def reference_outputs(model: onnx.ModelProto, samples: Sequence[Tensors]) -> tuple[list[Tensors], str]:
    """The outputs for each sample, and who computed them: "onnxruntime", or "onnx.reference" where that cannot."""
    names = [value.name for value in model.graph.output]
    try:
        results, source = _run_onnxruntime(model, samples), "onnxruntime"
    except Exception as refusal:  # its errors share no base class
        try:
            results, source = _run_evaluator(model, samples), "onnx.reference"
        except Exception as error:
            reason = str(refusal).strip().partition("\n")[0]
            raise InputError(
                f"Neither ONNX Runtime nor onnx's evaluator can run the model on the sample inputs: {reason}. "
                "If the model needs particular values, give them with --sample"
            ) from error
    return [dict(zip(names, map(np.asarray, result), strict=True)) for result in results], source


def _run_onnxruntime(model: onnx.ModelProto, samples: Sequence[Tensors]) -> list[list[Array]]:
    session = reference_session(model, any(a.size >= LARGE_INPUT for sample in samples for a in sample.values()))
    return [session.run(None, sample) for sample in samples]


def reference_session(model: onnx.ModelProto, is_large: bool = False) -> Any:
    """ONNX Runtime's, for inputs that are made from its earlier outputs. It raises whatever that does."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    # The graph as written, and no second copy of the weights.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as folder:
        path = Path(folder, "model.onnx")
        save_models({path.name: model}, path.parent)
        saved = onnx.load(path, load_external_data=False)
        if make_weights_unsigned(saved.graph) | spell_roundings(saved.graph) | (is_large and widen_means(saved)):
            path.write_bytes(saved.SerializeToString())
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def _run_evaluator(model: onnx.ModelProto, samples: Sequence[Tensors]) -> list[list[Array]]:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(model)
    with warnings.catch_warnings(action="ignore"):
        results: list[list[Any]] = [list(evaluator.run(None, sample)) for sample in samples]
    # numpy's promotion makes float64 of some float32 results.
    singles = [value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for value in model.graph.output]
    return [[np.asarray(y, np.float32) if s else y for y, s in zip(ys, singles, strict=True)] for ys in results]
