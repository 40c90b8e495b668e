"""The formats that each layer could take, and how long it would take in each."""

import math
from collections.abc import Iterable, Mapping, Sequence

from tvmflow import kernels
from tvmflow.compiler.passes import KernelStep
from tvmflow.compiler.planning.choices import choose
from tvmflow.compiler.planning.formats import FLOAT, steering_layers
from tvmflow.compiler.planning.program import Program
from tvmflow.kernels import Task
from tvmflow.kernels.formats import formats_for, is_native, with_format
from tvmflow.records import Lookup
from tvmflow.tuning.session import standing
from tvmflow_runtime.hardware import Hardware

# By layer, its task in float32 and then in ever less exact formats.
Offers = dict[str, dict[str, Task]]
# How much slower than a more exact format one may seem, by the cost model and by a trial, and still be looked at.
_MODEL_DOUBT, _TRIAL_DOUBT = 1.25, 1.15
# Below this share of the modelled time, a layer is not worth another kernel.
_LEAST_SHARE = 2e-4


def offers_of(programs: Sequence[Program], hardware: Hardware, keep_sizes: bool = True) -> Offers:
    """A layer is judged in its largest bucket. With `keep_sizes`, those that steer the run stay as they are."""
    steps = [step for program in programs for step in program.instructions if isinstance(step, KernelStep)]
    tasks = {step.name: step.task for step in sorted(steps, key=lambda step: step.task.flops)}
    steering = {layer for program in programs for layer in steering_layers(program) if keep_sizes}
    cycles = {task: _cycles(task, hardware) for task in set(tasks.values())}
    least = _LEAST_SHARE * sum(cycles[task] for task in tasks.values())
    offers = {}
    for layer in dict.fromkeys(step.name for step in steps):
        if layer not in steering and cycles[task := tasks[layer]] >= least:
            names = [name for name in formats_for(task, hardware) if is_native(name, hardware)]
            offer = {FLOAT: task} | {name: with_format(task, name, hardware) for name in names}
            modelled = {name: _cycles(variant, hardware) for name, variant in offer.items()}
            offers[layer] = {name: offer[name] for name in worthwhile(modelled, _MODEL_DOUBT)}
    return {layer: offer for layer, offer in offers.items() if len(offer) > 1}


def tasks_of(offers: Offers) -> list[Task]:
    return [task for offer in offers.values() for task in offer.values()]


def after_trials(offers: Offers, records: Lookup) -> Offers:
    """Without the formats that trials have found wrong or slow."""
    kept = {}
    for layer, offer in offers.items():
        working = {n: task for n, task in offer.items() if n == FLOAT or records.best(task) or not records.of(task)}
        seconds = _recorded(working, records)
        kept[layer] = {name: offer[name] for name in (worthwhile(seconds, _TRIAL_DOUBT) if seconds else working)}
    return {layer: offer for layer, offer in kept.items() if len(offer) > 1}


def expected_times(offers: Offers, records: Lookup, hardware: Hardware) -> dict[str, dict[str, float]]:
    """For a device that cannot profile: seconds if trials have timed every task, and else modelled cycles."""
    seconds = {layer: _recorded(offer, records) for layer, offer in offers.items()}
    if all(seconds.values()):
        return seconds
    return {
        layer: {name: choose(task, hardware, records).cycles(hardware) for name, task in offer.items()}
        for layer, offer in offers.items()
    }


def worthwhile(times: Mapping[str, float], slack: float) -> Iterable[str]:
    """The formats that take less than `slack` times as long as every more exact one."""
    fastest = math.inf
    for name, time in times.items():
        if time < slack * fastest:
            yield name
            fastest = min(fastest, time)


def _recorded(offer: Mapping[str, Task], records: Lookup) -> dict[str, float]:
    """Empty unless each has been timed."""
    found = {name: standing(records.of(task), "").best_seconds for name, task in offer.items()}
    return {name: seconds for name, seconds in found.items() if seconds} if all(found.values()) else {}


def _cycles(task: Task, hardware: Hardware) -> float:
    usable = (
        c for c in kernels.candidates(task, hardware) if kernels.inexactness(task, c) <= kernels.DEFAULT_INEXACTNESS
    )
    return kernels.estimate(task, config, hardware) if (config := next(usable, None)) else math.inf
