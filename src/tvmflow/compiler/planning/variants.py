"""The kernels of a step whose sizes are open: a few configurations, of which a run takes one by its number of rows.

Each costs compile time and each layout a copy of the weights, so the cost model must show a clear gain for either.
"""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

from tvmflow import kernels
from tvmflow.kernels import Config, OpenTask, Task, matvec, streaming
from tvmflow.kernels.blockwise import Blockwise
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.cuda.family import CudaFamily
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.open_task import Path, leaves
from tvmflow.kernels.product import MAX_EVEN_ROWS
from tvmflow.kernels.split_attention import SplitAttention
from tvmflow_runtime.hardware import Hardware

T = TypeVar("T")

# What suits `_SEVERAL` points suits all larger sizes well enough. For fewer, a configuration is chosen at `_MANY`.
_SEVERAL, _MANY = 40, 96
# A layer is expected to see inputs down to this fraction of the usual one. A dense layer may see a single row.
_SHRINKING = 12
_LADDER = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
# How much slower a configuration may be for the sake of sharing a layout.
_SLOWDOWN = 1.1
# How much faster a second layout must be on small inputs.
_GAIN = 1.4
# On a GPU, a configuration serves up to this many times its usual points.
_GROWTH = 4
_IN_PLACE = (matvec.VectorProduct.name, matvec.VectorAttention.name, SplitAttention.name)


class Variant(NamedTuple):
    config: Config
    # None for the last, which takes all that the others leave.
    most_points: int | None
    # Its usual sizes are ones that the configuration suits.
    task: OpenTask


def points(task: OpenTask, sizes: Sequence[T]) -> T:
    """What `most_points` is compared with: the rows of a product, or the pixels that a convolution reads."""
    values = dict(leaves(task.task)) | {p: size for places, size in zip(task.holes, sizes, strict=True) for p in places}
    factors: list[Any] = [values[place] for place in _row_places(task.task)]
    return cast(T, math.prod(factors))


def variants(task: OpenTask, preferred: Config, hardware: Hardware, max_inexactness: float) -> list[Variant]:
    """In ascending order. `preferred` is the best configuration at the task's usual sizes."""
    return list(_variants(task, preferred, hardware, max_inexactness))


@lru_cache(maxsize=1024)
def _variants(task: OpenTask, preferred: Config, hardware: Hardware, max_inexactness: float) -> tuple[Variant, ...]:
    if kernels.inexactness(task.task, preferred) > max_inexactness:
        preferred = kernels.default(task.task, hardware, max_inexactness)
    if hardware.gpu:
        return _on_gpu(task, preferred, hardware)
    if isinstance(task.task, Matmul):
        return _of_product(task, preferred, hardware)
    if isinstance(task.task, Conv) and _row_holes(task):
        return _of_layer(task, preferred, hardware)
    return (Variant(preferred, None, task),)


def _on_gpu(task: OpenTask, preferred: Config, hardware: Hardware) -> tuple[Variant, ...]:
    """What spreads a few rows over the whole device wastes it on many. NVIDIA's libraries are planned for one size."""
    family = kernels.FAMILIES[preferred.variant]
    assert isinstance(family, CudaFamily)
    if not family.takes_open_sizes:
        preferred = kernels.default(task.task, hardware, 0)
    most = _GROWTH * _usual_points(task) if _row_holes(task) else 0
    large = most and _resized(task, max(_GROWTH * most, _MANY))
    if large:
        config = kernels.default(large.task, hardware, 0)
        if kernels.estimate(large.task, preferred, hardware) > _GAIN * kernels.estimate(large.task, config, hardware):
            return Variant(preferred, most, task), Variant(config, None, large)
    return (Variant(preferred, None, task),)


def _of_product(task: OpenTask, preferred: Config, hardware: Hardware) -> tuple[Variant, ...]:
    """Run-time matrices have no packing to share. Any of their open extents may grow."""
    extents = [bool({("rows",), ("columns",), ("depth",)} & set(places)) for places in task.holes]
    usual = task.usual_sizes
    last = Variant(preferred, None, task)
    if any(is_extent and size < _SEVERAL for is_extent, size in zip(extents, usual, strict=True)):
        large = _at(task, [max(n, _MANY) if is_extent else n for is_extent, n in zip(extents, usual, strict=True)])
        last = Variant(kernels.default(large.task, hardware), None, large)
    if _row_holes(task) and last.config.knobs.get("rows", 0) > MAX_EVEN_ROWS:
        last = last._replace(config=_even_first(last.task.task, hardware)[0])
    if not _row_holes(task) or last.config.variant in _IN_PLACE:
        return (last,)
    # Where the rows are the keys too, as in an encoder, few rows are so little work that any kernel will do.
    if ("columns",) in task.holes[_row_holes(task)[0]]:
        return (last,)
    found = [last]
    for rows in range(matvec.MOST_ROWS, 0, -1):
        few = _resized(last.task, rows)
        if few and (config := kernels.default(few.task, hardware)).variant in _IN_PLACE:
            found.insert(0, Variant(config, rows, few))
            break
    return tuple(found)


def _of_layer(task: OpenTask, preferred: Config, hardware: Hardware) -> tuple[Variant, ...]:
    assert isinstance(task.task, Conv)
    usual, found = _usual_points(task), [Variant(preferred, None, task)]
    if usual < _SEVERAL and (large := _resized(task, _MANY)):
        found = [Variant(_exact(large.task, hardware, preferred), None, large)]
    if preferred.variant == Blockwise.name:  # all its configurations read one packing
        one = _resized(task, 1)
        alone = [Variant(preferred if usual == 1 else kernels.default(one.task, hardware), 1, one)] if one else []
        return (*(variant for variant in alone if _usual_points(variant.task) == 1), *found)
    least = 1 if task.task.rank == 0 else usual // _SHRINKING
    if plain := _without_transform(found[0], least, hardware):
        found.insert(0, plain)
    if least <= streaming.MOST_ROWS and (few := _streaming(found[0], hardware)):
        found.insert(0, few)
    return tuple(found)


def _without_transform(last: Variant, least: int, hardware: Hardware) -> Variant | None:
    """For the sizes at which reading enlarged weights takes longer than the products that they save."""
    if not kernels.inexactness(last.task.task, last.config):
        return None
    wanted = [n for n in _LADDER if least <= n < _usual_points(last.task)]
    smaller = [task for n in wanted if (task := _resized(last.task, n))]
    if not smaller:
        return None
    middle = smaller[len(smaller) * 2 // 3]
    config = _exact(middle.task, hardware)

    def gain(task: OpenTask) -> float:
        return kernels.estimate(task.task, last.config, hardware) / kernels.estimate(task.task, config, hardware)

    if gain(smaller[0]) < _GAIN:
        return None
    return Variant(config, max(_usual_points(task) for task in smaller if gain(task) > 1), middle)


def _streaming(following: Variant, hardware: Hardware) -> Variant | None:
    """For as many rows as one tile holds, from the same packed weights."""
    if following.config.variant != "direct":
        return None
    for rows in range(min(streaming.MOST_ROWS, following.config.knobs["rows"]), 0, -1):
        few = _resized(following.task, rows)
        if few and _usual_points(few) <= rows:
            config = Config.of("streaming", {"rows": rows, "vectors": following.config.knobs["vectors"]})
            if config in kernels.candidates(few.task, hardware):
                return Variant(config, rows, few)
    return None


def _exact(task: Task, hardware: Hardware, twin: Config | None = None) -> Config:
    """The best configuration that keeps the weights at their size: one packed like `twin`, if that costs little."""
    configs = _even_first(task.model_copy(update={"compact": True}), hardware)
    limit = _SLOWDOWN * kernels.estimate(task, configs[0], hardware)
    alike = next((c for c in configs if twin and kernels.layout(c) == kernels.layout(twin)), configs[0])
    return alike if kernels.estimate(task, alike, hardware) <= limit else configs[0]


def _even_first(task: Task, hardware: Hardware) -> list[Config]:
    """A tall tile takes the rows that are left over in slow pieces, which the cost model does not see."""
    configs = kernels.candidates(task, hardware)
    limit = _SLOWDOWN * kernels.estimate(task, configs[0], hardware)
    near = itertools.takewhile(lambda config: kernels.estimate(task, config, hardware) <= limit, configs)
    return [*(config for config in near if config.knobs.get("rows", 0) <= MAX_EVEN_ROWS), *configs]


def at_points(task: OpenTask, wanted: int) -> OpenTask | None:
    """The task at just this many points, if it can have them."""
    other = _resized(task, wanted) if _row_holes(task) else None
    return other if other and _usual_points(other) == wanted else None


def _row_places(task: Task) -> list[Path]:
    if isinstance(task, Conv):
        return [("batch",), ("size", 0), ("size", 1)]
    return [("rows",)] if isinstance(task, Matmul) else []


def _row_holes(task: OpenTask) -> list[int]:
    return [number for place in _row_places(task.task) for number, places in enumerate(task.holes) if place in places]


def _usual_points(task: OpenTask) -> int:
    return points(task, task.usual_sizes)


def _at(task: OpenTask, sizes: Sequence[int]) -> OpenTask:
    return OpenTask(task.at(sizes), task.holes)


def _resized(task: OpenTask, wanted: int) -> OpenTask | None:
    """The task at about this many points, unless it then has no output."""
    holes, sizes = _row_holes(task), task.usual_sizes
    for number in holes:
        sizes[number] = 1
    # Of several samples and several rows, the rows are what varies most.
    varied = holes[1:] if holes[1:] and ("batch",) in task.holes[holes[0]] else holes
    side = max(1, round((wanted / max(1, points(task, sizes))) ** (1 / len(varied))))
    for number in varied:
        sizes[number] = side
    other = _at(task, sizes)
    return None if isinstance(other.task, Conv) and min(other.task.output_size) < 1 else other
