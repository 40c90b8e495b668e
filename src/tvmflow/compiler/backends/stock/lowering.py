"""Stock TVM's way from ONNX nodes to fused functions, unrolled into calls so that the bundle plans their memory."""

import re
from typing import Any

import onnx
import tvm
from tvm import relax

from tvmflow.compiler.backends.stock.bindings import BindingReader, result_types
from tvmflow.compiler.backends.stock.fusing import fuse
from tvmflow.compiler.backends.stock.stages import read_stages
from tvmflow.compiler.backends.stock.steps import Lowered, StockCall, type_of
from tvmflow.compiler.frontend.converters.dialect import Dialect
from tvmflow.compiler.frontend.open_builder import SizeVariables
from tvmflow.compiler.frontend.protos import attributes_of, is_dynamic
from tvmflow.compiler.frontend.relax import convert
from tvmflow.compiler.passes import StockStep
from tvmflow.compiler.sizes import is_static
from tvmflow.kernels import TensorType
from tvmflow.kernels.stock_task import StockTask
from tvmflow.support.errors import UnsupportedError
from tvmflow.targets.hardware import tvm_target
from tvmflow_runtime.hardware import Hardware


def lower(step: StockStep, hardware: Hardware, dialect: Dialect | None = None) -> Lowered:
    variables = SizeVariables() if _has_symbols(step.model) else None
    with tvm_target(hardware):
        module = convert(step.model, variables, dialect)
    try:
        with tvm_target(hardware):
            if variables:
                return fuse(step.name, read_stages(step.model.graph, module, variables), variables)
            return _Unroller(step, _fuse(module)).run()
    except (RuntimeError, TypeError, ValueError) as error:
        operators = ", ".join(sorted({node.op_type for node in step.model.graph.node}))
        reason = str(error).strip().splitlines()[-1]
        raise UnsupportedError(f"TVM cannot lower {step.name} ({operators}): {reason}") from error


def _has_symbols(model: onnx.ModelProto) -> bool:
    attributes = (value for node in model.graph.node for value in attributes_of(node).values())
    return is_dynamic(model) or not all(is_static(*v) if isinstance(v, list) else is_static(v) for v in attributes)


def _fuse(module: Any) -> Any:
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.backend.DispatchSampling(),
        relax.backend.DispatchSortScan(),
        relax.transform.LegalizeOps(),
        relax.transform.AnnotateTIROpPattern(),
        relax.transform.FoldConstant(),
        relax.transform.FuseOps(),
        relax.transform.FuseTIR(),
        relax.transform.DeadCodeElimination(),
    ]
    return tvm.transform.Sequential(passes)(module)


class _Unroller(BindingReader[str]):
    def __init__(self, step: StockStep, module: Any) -> None:
        super().__init__(step.model.graph, module)
        self._step, self._lowered = step, Lowered()
        self._types = {value.name: type_of(value) for value in self.graph.input}

    def run(self) -> Lowered:
        names = self.outputs(value.name for value in self.graph.input)
        for output in self.graph.output:
            name = names[output.name]
            got, declared = self._types[name], type_of(output)
            if (got.size, got.dtype) != (declared.size, declared.dtype):
                raise ValueError(
                    f"it makes {output.name} {got.dtype} {got.shape}, not {declared.dtype} {declared.shape}"
                )
            if name != output.name:
                self._lowered.views[output.name] = name
        self._lowered.types = self._types
        return self._lowered

    def constant(self, constant: Any) -> str:
        name = self._new_tensor(constant.ty)
        self._lowered.constants[name] = constant.value.numpy()
        return name

    def call(self, call: Any) -> tuple[str, ...]:
        callee, arguments, *symbolic_sizes = call.args
        function = self.module[callee]
        inputs = tuple(map(self.tensor, arguments.fields))
        outputs = tuple(map(self._new_tensor, result_types(call)))
        if symbolic_sizes or len(function.params) != len(inputs + outputs):
            raise ValueError(f"{callee.name_hint} takes more than tensors")
        types = [self._types[name] for name in inputs + outputs]
        if len(types) == 2 and types[0].nbytes == types[1].nbytes and relax.analysis.has_reshape_pattern(function):
            self._lowered.views[outputs[0]] = inputs[0]
        else:
            # TVM numbers the functions of a module, as in fused_add3_relu1.
            task = StockTask.from_prim_func(function, re.sub(r"\d+(?=_|$)", "", callee.name_hint))
            self._lowered.calls.append(StockCall(f"{self._step.name}/{callee.name_hint}", task, inputs, outputs))
            self._lowered.types |= {name: self._types[name] for name in outputs}
        return outputs

    def _new_tensor(self, kind: Any) -> str:
        shape = getattr(kind, "shape", None)
        if not isinstance(shape, relax.ShapeExpr) or not all(isinstance(n, tvm.tirx.IntImm) for n in shape.values):
            raise ValueError(f"the shape of {kind} depends on data")
        name = next(self.names)
        self._types[name] = TensorType(tuple(map(int, shape.values)), str(kind.dtype))
        return name
