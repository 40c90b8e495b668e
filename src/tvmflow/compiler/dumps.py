"""`--dump-ir`: a build's intermediate forms, as text."""

import itertools
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm

from tvmflow.compiler import passes
from tvmflow.compiler.backends import backend_for, lowering_for, resolve
from tvmflow.compiler.frontend import Imported
from tvmflow.compiler.options import CompileOptions
from tvmflow.compiler.passes import HostStep, KernelStep, Plan, StockStep, ViewStep
from tvmflow.compiler.passes.ir import Graph
from tvmflow.compiler.passes.relax_passes import relax_passes
from tvmflow.compiler.planning.choices import Choice
from tvmflow.store import outputs
from tvmflow.support import isolation
from tvmflow.support.files import slug
from tvmflow_runtime.files import sha256_of
from tvmflow_runtime.hardware import Hardware


def dump_ir(
    name: str, imported: Imported, hardware: Hardware, options: CompileOptions, choices: Iterable[Choice]
) -> None:
    options = resolve(options, hardware)
    assert options.dump_ir
    root = Path(options.dump_ir, slug(name)).absolute()
    with outputs.explained(root), tempfile.TemporaryDirectory(dir=isolation.scratch()) as scratch:
        draft = Path(scratch)
        for number, bucket in enumerate(imported.buckets):
            (folder := draft / f"bucket{number}").mkdir()
            _dump_passes(folder, bucket.model, hardware, options)
        (folder := draft / "kernels").mkdir()
        for choice in choices:
            sources = backend_for(choice.task, hardware).sources
            for suffix, text in isolation.call(
                sources, choice.built, choice.candidate, hardware, choice.symbol
            ).items():
                (folder / f"{choice.symbol}.{suffix}").write_text(text, "utf-8")
        names = [path.relative_to(draft).as_posix() for path in draft.glob("*/*")]
        outputs.replace_folder(root, draft, names, _unlisted_dump, move=True)


def _unlisted_dump(root: Path) -> dict[str, str]:
    """Version 0.1 kept no list of a dump's files, so their names have to tell."""
    if (root / outputs.LEDGER).exists() or not (root / "bucket0/000-import.txt").is_file():
        return {}
    kernels = (f"kernels/*_{'[0-9a-f]' * 12}.{suffix}" for suffix in ("tir", "ll", "s"))
    paths = (path for pattern in ("bucket*/[0-9][0-9][0-9]-*.txt", *kernels) for path in root.glob(pattern))
    return {path.relative_to(root).as_posix(): sha256_of(path) for path in paths}


def _dump_passes(folder: Path, model: Any, hardware: Hardware, options: CompileOptions) -> None:
    numbers = itertools.count()

    def write(name: str, text: str) -> None:
        (folder / f"{next(numbers):03}-{name}.txt").write_text(text + "\n", "utf-8")

    @tvm.instrument.pass_instrument
    class AfterRelaxPass:
        def run_after_pass(self, module: Any, info: Any) -> None:
            if info.name in ("LegalizeOps", "FoldConstant", "FuseOps", "FuseTIR"):
                write(f"stock-{info.name}", module.script())

    plan = passes.make_plan(
        model, options, lambda name, rewritten: write(name, _graph_text(rewritten)), on_gpu=bool(hardware.gpu)
    )
    write("plan", _plan_text(plan))
    for step in plan.steps:
        if isinstance(step, StockStep):
            with relax_passes(options, AfterRelaxPass()):
                lowering_for(hardware).lower(step, hardware)


def _graph_text(rewritten: Graph) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(shown, value))}]"
        if isinstance(value, onnx.GraphProto):
            return f"<{len(value.node)} nodes>"
        return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else str(value)

    lines = []
    for node in rewritten.nodes():
        kinds = {name: rewritten.types[name] for name in node.outputs if name}
        results = ", ".join(f"{name}: {kind.dtype}{list(kind.shape)}" for name, kind in kinds.items())
        arguments = [*node.inputs, *(f"{key}={shown(value)}" for key, value in node.attributes.items())]
        lines.append(f"{results} = {node.op}({', '.join(arguments)})")
    return "\n".join(lines)


def _plan_text(plan: Plan) -> str:
    lines = []
    for step in plan.steps:
        if isinstance(step, KernelStep):
            lines.append(f"{step.output} = {step.task.op}({', '.join(step.inputs)})")
            lines += [f"    {line}" for line in step.task.computation.splitlines()]
        elif isinstance(step, ViewStep):
            lines.append(f"{step.output} = view({step.source})")
        elif isinstance(step, HostStep):
            lines.append(f"{', '.join(step.outputs)} = {step.op}({', '.join(step.inputs)}) {step.attributes}")
        else:
            part = step.model.graph
            outputs, inputs = (", ".join(value.name for value in side) for side in (part.output, part.input))
            lines += [f"{outputs} = stock({inputs})", f"    {', '.join(node.op_type for node in part.node)}"]
    return "\n".join(lines)
