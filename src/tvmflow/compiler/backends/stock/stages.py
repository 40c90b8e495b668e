"""Reads the Relax of a step with symbolic sizes as a list of stages, each of which makes tensors from earlier ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx
import tvm
import tvm_ffi
from tvm import relax, tirx

from tvmflow.compiler.backends.stock.bindings import BindingReader, result_types
from tvmflow.compiler.frontend.open_builder import SizeVariables, variables_in
from tvmflow.compiler.sizes import Dim
from tvmflow.kernels import Array
from tvmflow.kernels.tir import index

COMBINERS = (tirx.Add, tirx.Mul, tirx.Min, tirx.Max)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[Dim, ...]
    dtype: str


@dataclass(frozen=True, eq=False)
class Formula:
    """Each element of the target is `value`, or that combined over the reduced axes."""

    name: str
    target: Tensor
    axes: tuple[Any, ...]
    value: Any
    # The tensor behind each buffer that the value loads from.
    sources: Mapping[Any, Tensor]
    reduced: Mapping[Any, Dim]
    combiner: Any = None
    start: Any = None


@dataclass(frozen=True)
class Reshaping:
    source: Tensor
    target: Tensor


@dataclass(frozen=True, eq=False)
class Opaque:
    """A function that is run as written. It takes its sizes, then its inputs, then its outputs."""

    name: str
    function: Any
    sizes: tuple[Dim, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


@dataclass
class Stages:
    stages: list[Formula | Reshaping | Opaque] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)


def read_stages(graph: onnx.GraphProto, module: Any, variables: SizeVariables) -> Stages:
    passes = [relax.backend.DispatchSortScan(), relax.transform.LegalizeOps(skip_ops=["relax.reshape"])]
    return _Reader(graph, tvm.transform.Sequential(passes)(module), variables).read()


def substituted(node: Any, values: Mapping[Any, Any]) -> Any:
    """Unlike TVM's operators, this folds nothing, so floats keep their NaNs and signed zeros."""
    return tvm_ffi.structural_map(node, (tirx.Var, lambda variable: values.get(variable, variable)))


class _Reader(BindingReader[Tensor]):
    def __init__(self, graph: onnx.GraphProto, module: Any, variables: SizeVariables) -> None:
        super().__init__(graph, module)
        self._variables, self._found = variables, Stages()

    def read(self) -> Stages:
        pairs = zip(self.module["main"].params, self.graph.input, strict=True)
        self._found.outputs = self.outputs(self._new_tensor(p.ty.shape, p.ty.dtype, value.name) for p, value in pairs)
        return self._found

    def _new_tensor(self, shape: Any, dtype: Any, name: str | None = None) -> Tensor:
        return Tensor(next(self.names) if name is None else name, self._variables.shape(list(shape)), str(dtype))

    def constant(self, constant: Any) -> Tensor:
        tensor = self._new_tensor(constant.ty.shape, constant.ty.dtype)
        self._found.constants[tensor.name] = constant.value.numpy()
        return tensor

    def other(self, operator: str, expression: Any) -> Tensor:
        if operator != "relax.reshape":
            return super().other(operator, expression)
        target = self._new_tensor(expression.ty.shape, expression.ty.dtype)
        self._found.stages.append(Reshaping(self.tensor(expression.args[0]), target))
        return target

    def call(self, call: Any) -> tuple[Tensor, ...]:
        callee, arguments = call.args
        function = self.module[callee]
        outputs = tuple(self._new_tensor(kind.shape, kind.dtype) for kind in result_types(call))
        given = [a if tvm.ir.is_prim_expr(a) else self.tensor(a) for a in arguments.fields]
        tensors: dict[Any, Tensor] = {}
        sizes: dict[Any, Dim] = {}
        for parameter, value in zip(function.params, (*given, *outputs), strict=True):
            if isinstance(value, Tensor):
                tensors[parameter] = value
                sizes |= {n: d for n, d in zip(parameter.shape, value.shape, strict=True) if isinstance(n, tirx.Var)}
            else:
                (sizes[parameter],) = self._variables.shape([value])
        # TVM numbers the functions of a module, as in tir_exp3.
        name = re.sub(r"^tir_|\d+$", "", callee.name_hint)
        if formulas := self._formulas(name, function, dict(tensors), sizes):
            self._found.stages += formulas
        else:
            reordered = tirx.PrimFunc([*sizes, *tensors], function.body, attrs=function.attrs)
            inputs = tuple(value for value in given if isinstance(value, Tensor))
            self._found.stages.append(Opaque(name, reordered, tuple(sizes.values()), inputs, outputs))
        return outputs

    def _formulas(
        self, name: str, function: Any, tensors: dict[Any, Tensor], sizes: Mapping[Any, Dim]
    ) -> list[Formula]:
        """One for each block, or none if any block is not a formula."""
        if not isinstance(function.body, tvm.s_tir.SBlockRealize):
            return []
        spelled = {variable: index(self._variables.of(size)) for variable, size in sizes.items()}
        root = function.body.block
        for buffer in root.alloc_buffers:
            tensors[buffer] = self._new_tensor(substituted(buffer.shape, spelled), buffer.dtype)
        # A function of one block may have no root around it.
        nests = (
            [function.body] if root.iter_vars else root.body.seq if isinstance(root.body, tirx.SeqStmt) else [root.body]
        )
        formulas = [formula for nest in nests if (formula := self._formula(name, nest, tensors, spelled))]
        return formulas if len(formulas) == len(nests) else []

    def _formula(
        self, name: str, nest: Any, tensors: Mapping[Any, Tensor], spelled: Mapping[Any, Any]
    ) -> Formula | None:
        while isinstance(nest, tirx.For):
            nest = nest.body
        if not isinstance(nest, tvm.s_tir.SBlockRealize) or not isinstance(store := nest.block.body, tirx.BufferStore):
            return None
        block, value, target = nest.block, store.value, tensors[store.buffer]
        spatial = {axis.var: None for axis in block.iter_vars if axis.iter_type == axis.DataPar}
        reduced = [axis for axis in block.iter_vars if axis.var not in spatial]
        if not all(i in spatial or size == 1 for i, size in zip(store.indices, target.shape, strict=True)):
            return None
        combiner = start = None
        if reduced:
            if not isinstance(value, COMBINERS) or not _loads(value.a, store.buffer) or block.init is None:
                return None
            combiner, start, value = type(value), block.init.value, value.b
        if store.buffer in variables_in(value):
            return None
        axes, counters = ([tirx.Var("i", "int64") for _ in group] for group in (target.shape, reduced))
        values = {**spelled, **dict.fromkeys(spatial, index(0))}
        values |= {old: new for old, new in zip(store.indices, axes, strict=True) if old in spatial}
        values |= {a.var: new + substituted(a.dom.min, spelled) for a, new in zip(reduced, counters, strict=True)}
        extents = self._variables.shape([substituted(axis.dom.extent, spelled) for axis in reduced])
        over = dict(zip(counters, extents, strict=True))
        return Formula(name, target, tuple(axes), substituted(value, values), tensors, over, combiner, start)


def _loads(expression: Any, buffer: Any) -> bool:
    return isinstance(expression, tvm.ir.TensorLoad) and bool(expression.source.same_as(buffer))
