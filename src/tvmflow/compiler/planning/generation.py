"""Chooses a layer's kernels for a prompt and for one token together, since they read one packing of its weights."""

from collections.abc import Hashable
from dataclasses import replace

from tvmflow import kernels
from tvmflow.compiler.planning.choices import Choice, choose
from tvmflow.compiler.planning.phases import REPLY, Phases
from tvmflow.kernels import Config, Task
from tvmflow.records import Lookup, standings
from tvmflow_runtime.hardware import Hardware


def choose_together(
    tasks: Phases, hardware: Hardware, records: Lookup | None, bound: float
) -> tuple[Choice, Choice] | None:
    """For one token, and for a prompt. None if no packing suits both."""
    tokens, prompts = (_by_layout(sized.task, hardware, records, bound) for sized in tasks)
    pairs = [(tokens[layout], prompt) for layout, prompt in prompts.items() if layout in tokens]

    def cost(pair: tuple[Choice, Choice]) -> tuple[int, float]:
        """A measured time is not compared with a modelled one."""
        return sum(not choice.record for choice in pair), REPLY * pair[0].cycles(hardware) + pair[1].cycles(hardware)

    if not pairs:
        return None
    token, prompt = min(pairs, key=cost)
    return replace(token, holes=tasks.token.holes), replace(prompt, holes=tasks.prompt.holes)


def _by_layout(task: Task, hardware: Hardware, records: Lookup | None, bound: float) -> dict[Hashable, Choice]:
    """The best choice with each packing: the task's winner, else the best that was measured, else by estimate."""
    known = standings(records.of(task)) if records else {}
    measured = [Choice(task, r.config, r, bound) for r in known.values() if not r.failure and r.relative]
    exact = (
        c for c in kernels.candidates(task, hardware) if kernels.inexactness(task, c) <= kernels.DEFAULT_INEXACTNESS
    )
    modelled = [
        Choice(task, config, None, bound) for config in exact if config not in known or not known[config].failure
    ]
    best: dict[Hashable, Choice] = {}
    for choice in (choose(task, hardware, records, bound), *measured, *modelled):
        if isinstance(choice.candidate, Config) and choice.inexactness <= bound:
            best.setdefault(kernels.layout(choice.config), choice)
    return best
