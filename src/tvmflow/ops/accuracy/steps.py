"""The search as its callers see it: the layers on offer, their trials, and the choice, stored or new."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tvmflow import records, targets
from tvmflow.compiler.planning.formats import with_formats
from tvmflow.compiler.planning.program import count_tasks
from tvmflow.kernels import Task
from tvmflow.ops.accuracy.choice import FormatChoice, key_of
from tvmflow.ops.accuracy.data import Data
from tvmflow.ops.accuracy.goal import OWN, Goal
from tvmflow.ops.accuracy.offers import Offers, offers_of, tasks_of
from tvmflow.ops.accuracy.search import search
from tvmflow.ops.job import Job
from tvmflow.ops.verified.building import Builder
from tvmflow.records import Record
from tvmflow.store import Store
from tvmflow.support import isolation
from tvmflow.support.errors import UnsupportedError
from tvmflow.tuning import Scheduler, Workload
from tvmflow_runtime.hardware import Hardware

log = logging.getLogger(__name__)
# Of a job's budget: the most that the formats' trials take, and the least that the search over tiles is left.
TRIALS_SHARE, TUNING_SHARE = 0.3, 0.25


class Chosen(NamedTuple):
    goal: Goal
    choice: FormatChoice
    # Of the model in those formats.
    tasks: Counter[Task]
    is_repeated: bool


def offers_for(builder: Builder, goal: Goal) -> Offers:
    with isolation.building():
        # Only the user's metric can compare outputs of different shapes.
        return offers_of(builder.programs, builder.hardware, keep_sizes=OWN not in goal.least)


def trials_for(offers: Offers, hardware: Hardware, job: Job, store: Store, workers: int) -> Scheduler | None:
    """Its first round times the default kernel of each layer in each format. None if records have them all."""
    tasks = Counter(tasks_of(offers))
    found = records.lookup(tasks, hardware, store, borrow=False)
    if not (untimed := {task: count for task, count in tasks.items() if not found.best(task)}):
        return None
    budget = job.budget_seconds and TRIALS_SHARE * job.budget_seconds / len(job.specs)
    limits = {"budget": budget, "trials": None, "tasks": None, "ops": (), "latency_goal": None}
    options = job.options.model_copy(update=limits)
    return Scheduler([Workload(job.label, untimed)], hardware, options, store, where=job.where, workers=workers)


def choose(
    builder: Builder, goal: Goal, data: Data, store: Store, given: Iterable[Record], searches: bool = False
) -> Chosen:
    """The stored choice, unless there is none or the job `searches` on from it."""
    if reason := targets.obstacle(builder.hardware, builder.where):
        raise UnsupportedError(f"an accuracy goal needs a machine that runs the build, which is {reason}")
    program, buckets = builder.programs[0], builder.imported.buckets
    key = key_of(
        builder.hardware,
        builder.imported.source_sha256,
        [list(program.inputs), list(program.outputs)],
        [[array.shape for array in bucket.samples[0].values()] for bucket in buckets],
        builder.options.model_dump(mode="json", exclude_defaults=True, exclude={"dump_ir", "executor"}),
        [goal.text, goal.metric_name, data.sha256],
    )
    if not data.is_held_out:
        log.warning("%s has one sample, so its goal is checked on the sample that chose the formats", builder.name)
    choice = stored = FormatChoice.load(store, key)
    if choice is None or searches:
        offers = offers_for(builder, goal)
        tasks = [*count_tasks(builder.programs), *tasks_of(offers)]
        choice = search(builder, offers, records.lookup(tasks, builder.hardware, store, given), goal, data, stored)
        choice.save(store, key)
    lowered = count_tasks(with_formats(p, choice.formats, builder.hardware) for p in dict.fromkeys(builder.programs))
    return Chosen(goal, choice, lowered, is_repeated=bool(stored and stored.formats == choice.formats))
