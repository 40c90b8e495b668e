"""Stock TVM's way from ONNX nodes to fused functions, unrolled into calls so that the bundle plans their memory."""

import hashlib
import itertools
import re
from collections import Counter
from typing import Any

import tvm
from tvm import relax

from tvmflow import frontend
from tvmflow.errors import UnsupportedError
from tvmflow.graph import StockStep
from tvmflow.hardware import Hardware
from tvmflow.kernels import TensorType
from tvmflow.stock.steps import Lowered, StockCall, StockFunction, type_of
from tvmflow.stock.task import StockTask

# The name of a tensor, or a tuple of values.
Value = str | tuple["Value", ...]


def tasks(step: StockStep, hardware: Hardware) -> Counter[StockTask]:
    return Counter(call.task for call in lower(step, hardware).calls if isinstance(call, StockCall))


def lower(step: StockStep, hardware: Hardware) -> Lowered:
    module = frontend.to_relax(step.model)
    try:
        with hardware.tvm_target():
            module = _fuse(module)
            try:
                return _Unroller(step, module).run()
            except _NotStatic:
                return Lowered([_as_function(step, module)])
    except (RuntimeError, TypeError, ValueError) as error:
        operators = ", ".join(sorted({node.op_type for node in step.model.graph.node}))
        reason = str(error).strip().splitlines()[-1]
        raise UnsupportedError(f"TVM cannot lower {step.name} ({operators}): {reason}") from error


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


class _NotStatic(Exception):
    """The function is more than a list of calls on tensors of known shape."""


class _Unroller:
    def __init__(self, step: StockStep, module: Any) -> None:
        self._step, self._module, self._lowered = step, module, Lowered()
        graph = step.model.graph
        self._values: dict[Any, Value] = dict(zip(module["main"].params, (v.name for v in graph.input), strict=True))
        self._types = {value.name: type_of(value) for value in graph.input}
        # A step's outputs are unique in the plan, so names derived from one are too.
        self._names = (f"{graph.output[0].name}\0{number}" for number in itertools.count())

    def run(self) -> Lowered:
        body = self._module["main"].body
        for binding in (binding for block in body.blocks for binding in block.bindings):
            self._values[binding.var] = self._evaluate(binding.value)
        result = self._evaluate(body.body)
        fields = result if isinstance(result, tuple) else (result,)
        for output, name in zip(self._step.model.graph.output, map(_tensor, fields), strict=True):
            got, declared = self._types[name], type_of(output)
            if (got.size, got.dtype) != (declared.size, declared.dtype):
                raise ValueError(
                    f"it makes {output.name} {got.dtype} {got.shape}, not {declared.dtype} {declared.shape}"
                )
            if name != output.name:
                self._lowered.views[output.name] = name
        return self._lowered

    def _evaluate(self, expression: Any) -> Value:
        if isinstance(expression, relax.Var):
            return self._values[expression]
        if isinstance(expression, relax.Tuple):
            return tuple(map(self._evaluate, expression.fields))
        if isinstance(expression, relax.TupleGetItem):
            return self._evaluate(expression.tuple_value)[int(expression.index)]
        if isinstance(expression, relax.Call) and expression.op.same_as(tvm.ir.Op.get("relax.call_tir")):
            return self._call(expression)
        if isinstance(getattr(expression, "value", None), tvm.runtime.Tensor):
            name = self._new_tensor(expression.ty)
            self._lowered.constants[name] = expression.value.numpy()
            return name
        raise _NotStatic

    def _call(self, call: Any) -> Value:
        callee, arguments, *symbolic_sizes = call.args
        function = self._module[callee]
        inputs = tuple(_tensor(self._evaluate(argument)) for argument in arguments.fields)
        several = isinstance(call.ty, relax.TupleType)
        outputs = tuple(map(self._new_tensor, call.ty.fields if several else [call.ty]))
        if symbolic_sizes or len(function.params) != len(inputs + outputs):
            raise _NotStatic
        types = [self._types[name] for name in inputs + outputs]
        if len(types) == 2 and types[0].nbytes == types[1].nbytes and relax.analysis.has_reshape_pattern(function):
            self._lowered.views[outputs[0]] = inputs[0]
        else:
            # TVM numbers the functions of a module, as in fused_add3_relu1.
            task = StockTask.from_prim_func(function, re.sub(r"\d+(?=_|$)", "", callee.name_hint))
            self._lowered.calls.append(StockCall(f"{self._step.name}/{callee.name_hint}", task, inputs, outputs))
        return outputs if several else outputs[0]

    def _new_tensor(self, kind: Any) -> str:
        if not isinstance(kind, relax.TensorType) or not isinstance(kind.shape, relax.ShapeExpr):
            raise _NotStatic
        if not all(isinstance(extent, tvm.tirx.IntImm) for extent in kind.shape.values):
            raise _NotStatic
        name = next(self._names)
        self._types[name] = TensorType(tuple(int(extent) for extent in kind.shape.values), str(kind.dtype))
        return name


def _tensor(value: Value) -> str:
    if isinstance(value, tuple):
        raise _NotStatic
    return value


def _as_function(step: StockStep, module: Any) -> StockFunction:
    main = module["main"]
    if not isinstance(main.ret_ty, relax.TupleType):
        body = relax.SeqExpr(main.body.blocks, relax.Tuple([main.body.body]))
        module["main"] = relax.Function(main.params, body, is_pure=main.is_pure, attrs=main.attrs)
    prefix = f"relax_{hashlib.sha256(step.model.SerializeToString()).hexdigest()[:12]}"
    module = module.replace_global_vars({var: f"{prefix}_{var.name_hint}" for var in module.get_global_vars()})
    module = relax.get_pipeline("default_build")(relax.transform.Normalize()(module))
    graph = step.model.graph
    inputs, outputs = ({value.name: type_of(value) for value in side} for side in (graph.input, graph.output))
    return StockFunction(step.name, f"{prefix}_main", module, inputs, outputs)
