"""A decoder's layers are searched and chosen for a prompt and for single tokens together."""

import pytest

from tests import decoders
from tvmflow import kernels, records, targets
from tvmflow.compiler.frontend import import_model
from tvmflow.compiler.options import DEFAULT_OPTIONS
from tvmflow.compiler.planning.choices import PlanConfig
from tvmflow.compiler.planning.dispatch import Dispatch
from tvmflow.compiler.planning.phases import phases
from tvmflow.compiler.planning.program import count_tasks, make_programs
from tvmflow.records import Record

HARDWARE = targets.host(1)


@pytest.fixture(scope="module")
def program():
    (program,) = make_programs(import_model(decoders.decoder("grouped", layers=1)), HARDWARE, DEFAULT_OPTIONS)
    return program


def test_grouped_query_attention_extends_its_caches_in_place(program):
    assert program.cache_axes == {"past_key_values.0.key": 2, "past_key_values.0.value": 2}
    ops = [step.task.op for step in program.instructions]
    assert [ops.count(op) for op in ("elementwise", "append", "attention")] == [2, 2, 1]


def test_the_search_weighs_a_prompt_and_its_reply(program):
    counts = {task.summary: count for task, count in count_tasks([program]).items() if task.op == "dense"}
    assert (counts["1 96>160"], counts["64 96>160"]) == (64, 1)


@pytest.mark.parametrize(("token_gain", "prompt_gain", "winner"), [(0.5, 0.01, 0), (0.001, 0.5, 1)])
def test_one_packing_is_chosen_for_their_sum(program, token_gain, prompt_gain, winner):
    step = next(step for step in program.instructions if step.task.op == "dense")
    tasks = [sized.task for sized in phases(step)]
    configs = [{kernels.layout(c): c for c in reversed(kernels.candidates(task, HARDWARE))} for task in tasks]
    layouts = [layout for layout in configs[0] if layout in configs[1]][:2]
    # Single tokens prefer the first packing, and the prompt the second.
    times = [(1 - token_gain, 1), (1, 1 - prompt_gain)]
    given = [
        Record.of(task, HARDWARE, own[layout], seconds=[relative], relative=relative)
        for task, own, relatives in zip(tasks, configs, times, strict=True)
        for layout, relative in zip(layouts, relatives, strict=True)
    ]
    cases = Dispatch([program], {}, PlanConfig(records.lookup(tasks, HARDWARE, given=given)), HARDWARE).cases(step)
    assert {kernels.layout(case.choice.config) for case in cases} == {layouts[winner]}
    assert [cases[0].choice.record, cases[-1].choice.record] == given[winner::2]
