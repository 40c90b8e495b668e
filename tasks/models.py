"""From a job's models to their tuning tasks."""

from collections import Counter

from tvmflow.compiler.options import CompileOptions
from tvmflow.kernels import Task
from tvmflow.ops import stages
from tvmflow.ops.job import ModelSpec
from tvmflow.ops.report import words
from tvmflow.ops.stages import StoredModel
from tvmflow.support import isolation
from tvmflow.targets import TargetOptions
from tvmflow.tasks import session
from tvmflow.tasks.policy import flow_step
from tvmflow_runtime.hardware import Hardware


@flow_step("import", "import-{spec.label}")
def import_model(spec: ModelSpec, seed: int, store_uri: str, guess: bool) -> StoredModel:
    with session.current().display.step("import") as step:
        model, step.seconds = session.current().call_once(stages.import_model, spec, seed, store_uri, guess)
        step.outcome = f"{spec.label}, {words.count(len(model.buckets), 'bucket')}"
    return model


@flow_step("extract", "extract-{model.spec.label}")
def extract(model: StoredModel, hardware: Hardware, options: CompileOptions) -> Counter[Task]:
    with session.current().display.step("extract") as step:
        tasks, step.seconds = session.current().call_once(stages.extract_tasks, model, hardware, options)
        flops = words.flops(sum(task.flops * weight for task, weight in tasks.items()))
        step.outcome = f"{words.count(len(tasks), 'task')} in {words.count(tasks.total(), 'call')}, {flops}FLOP"
    return tasks


@flow_step("check", "check-{model.spec.label}")
def check_untuned(model: StoredModel, hardware: Hardware, options: CompileOptions, where: TargetOptions) -> None:
    with session.current().display.step("check") as step:
        verification = isolation.call(stages.check_untuned, model, hardware, options, where)
        step.outcome = f"untuned build, {words.error(verification.relative_error)}"
