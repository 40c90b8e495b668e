"""One build that runs any assignment of formats, so that trying one costs a run and no compile."""

import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tvmflow.compiler import pipeline
from tvmflow.compiler.frontend.reference import Tensors
from tvmflow.compiler.planning.choices import PlanConfig
from tvmflow.compiler.planning.formats import FLOAT, SWITCHES, call_name, switched
from tvmflow.compiler.planning.program import Program
from tvmflow.evaluation.places import Place
from tvmflow.kernels import Array, Task
from tvmflow.ops.accuracy.data import Example, outputs_of
from tvmflow.ops.accuracy.offers import Offers
from tvmflow.ops.verified.building import Builder
from tvmflow.records import Lookup
from tvmflow.support.errors import InputError
from tvmflow.support.timing import take_turns
from tvmflow_runtime.general import calls_of
from tvmflow_runtime.manifest import GRAPH

_LEAST_TURNS, _MOST_TURNS, _TIMING_SECONDS = 5, 50, 3.0


def build(builder: Builder, offers: Offers, records: Lookup, examples: Sequence[Example], folder: Path) -> None:
    imported = builder.imported
    programs, general = _programs(builder, examples)
    formats = {layer: list(offer) for layer, offer in offers.items()}
    with_switches = cache(lambda program: switched(program, formats, builder.hardware))
    off = {SWITCHES: np.zeros(len(offers), np.int64)}
    buckets = [replace(bucket, samples=[off | bucket.samples[0]]) for bucket in imported.buckets]
    pipeline.build(
        replace(imported, buckets=buckets),
        builder.hardware,
        folder,
        name=builder.name,
        config=PlanConfig(records),
        options=builder.options.model_copy(update={"dump_ir": None, "executor": "vm"}),
        programs=list(map(with_switches, programs)),
        general=general and with_switches(general),
        where=builder.where,
        references=False,
    )


def _programs(builder: Builder, examples: Sequence[Example]) -> tuple[Sequence[Program], Program | None]:
    """The buckets' if they take every sample. Else the general one, which then stands in for them too."""
    programs = builder.programs

    def shapes(inputs: Tensors) -> list[tuple[int, ...]]:
        return [inputs[name].shape for name in programs[0].inputs]

    buckets = [shapes(bucket.samples[0]) for bucket in builder.imported.buckets]
    if not (others := [example for example in examples if shapes(example.inputs) not in buckets]):
        return programs, None
    general = builder.general

    def takes(wanted: list[tuple[int, ...]]) -> bool:
        return bool(general and general.general and general.general.dims_of(wanted) is not None)

    if odd := next((example for example in others if not takes(shapes(example.inputs))), None):
        raise InputError(f"the sample {odd.name} has the shapes {shapes(odd.inputs)}, which the build does not take")
    return [general if general and takes(b) else p for p, b in zip(programs, buckets, strict=True)], general


class Probe:
    def __init__(self, place: Place, folder: Path, offers: Offers) -> None:
        self._place, self._model, self._offers = place, place.load(folder), offers

    def run(self, formats: Mapping[str, str], examples: list[Example]) -> list[Tensors]:
        return outputs_of(self._model, examples, self._switches(formats))

    def seconds(self, assignments: Sequence[Mapping[str, str]], example: Example) -> list[float]:
        """Of a whole run under each, timed in turns."""
        feeds = [self._switches(formats) | example.inputs for formats in assignments]
        turns = self._in_turns([partial(self._place.seconds, self._model, feed) for feed in feeds])
        return [float(seconds) for seconds in turns]

    def layer_seconds(self, example: Example) -> dict[str, dict[str, float]]:
        """Each layer in each format, timed inside whole runs, where the caches hold what they really will."""
        names = dict.fromkeys(name for offer in self._offers.values() for name in offer)
        uniform = [{layer: name for layer, offer in self._offers.items() if name in offer} for name in names]
        feeds = [self._switches(formats) | example.inputs for formats in uniform]
        graph, bucket = json.loads((self._model.folder / GRAPH).read_text()), self._model.bucket_of(feeds[0])
        own = graph["buckets"][bucket] if bucket < len(graph["buckets"]) else {}
        calls = [call["name"] for call in calls_of((own if "steps" in own else graph["general"])["steps"])]
        timed = self._in_turns([partial(self._model.time_calls, feed) for feed in feeds])
        spent: dict[tuple[str, str], float] = defaultdict(float)
        for name, seconds in zip(names, timed, strict=True):
            for call, time_taken in zip(calls, seconds, strict=True):
                spent[name, call] += float(time_taken)
        # Equal tasks take equal time, so their timings steady each other.
        alike: dict[Task, list[float]] = defaultdict(list)
        for layer, offer in self._offers.items():
            for name, task in offer.items():
                alike[task] += filter(None, [spent[name, call_name(layer, name)]])
        return {
            layer: {name: statistics.median(alike[task]) for name, task in offer.items()}
            for layer, offer in self._offers.items()
            # Else it is in a branch that this sample does not take.
            if all(spent[name, call_name(layer, name)] for name in offer)
        }

    def _in_turns(self, runs: Sequence[Callable[[], Any]]) -> Array:
        """The least of each one's times: other processes only ever add time."""
        turns: list[list[Any]] = []
        with self._place.exclusive_timing():
            deadline = time.monotonic() + _TIMING_SECONDS
            for turn in take_turns(dict(enumerate(runs))):
                turns.append([turn[number] for number in range(len(runs))])
                if len(turns) >= (_LEAST_TURNS if time.monotonic() > deadline else _MOST_TURNS):
                    break
        return np.asarray(np.min(turns, axis=0))

    def _switches(self, formats: Mapping[str, str]) -> Tensors:
        positions = [list(offer).index(formats.get(layer, FLOAT)) for layer, offer in self._offers.items()]
        return {SWITCHES: np.array(positions, np.int64)}
