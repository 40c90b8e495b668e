"""How far the outputs of two bundles differ."""

import math
from collections.abc import Sequence
from contextlib import suppress

from tvmflow.evaluation.peers import Inputs
from tvmflow.evaluation.places import Place
from tvmflow.ops.promotion.rule import Difference
from tvmflow.support import isolation
from tvmflow.support.errors import InputError
from tvmflow_runtime import accuracy
from tvmflow_runtime.model import Model
from tvmflow_runtime.seeds import without_seed
from tvmflow_runtime.verification import compare

# Long enough for the samples of any model, and short enough for a person who is replacing one that hangs.
_HUNG_SECONDS = 600.0


def difference(ours: Model, theirs: Model, inputs: Sequence[Inputs] | None = None) -> Difference | None:
    """On the given inputs, or else on the samples of both. None if they share no output, or take none of those."""
    known = {port.name for port in theirs.manifest.outputs}
    names = [port.name for port in ours.manifest.outputs if port.name in known]
    got, wanted = [], []
    for arrays in _samples(ours, theirs) if inputs is None else inputs:
        # With one seed, random operators draw the same noise in both.
        with suppress(InputError), isolation.building():
            one, other = ours.run(without_seed(arrays), 0), theirs.run(without_seed(arrays), 0)
            got.append(one)
            wanted.append({name: other[name] for name in names})
    if not (names and got):
        return None

    def error(name: str) -> float | None:
        pairs = zip(got, wanted, strict=True)
        worst = max(compare(one[name], other[name], None, None, name=name).relative_error for one, other in pairs)
        return worst if math.isfinite(worst) else None

    errors = {name: error(name) for name in names}
    return Difference(samples=len(got), outputs=errors, measured=accuracy.measure(got, wanted))


def difference_of_stored(our_uri: str, their_uri: str) -> Difference | None:
    """In a child process, since either may crash or hang."""
    return isolation.call(_load_and_compare, our_uri, their_uri, timeout=_HUNG_SECONDS)


def _load_and_compare(our_uri: str, their_uri: str) -> Difference | None:
    return difference(Place().load(our_uri), Place().load(their_uri))


def _samples(*models: Model) -> list[Inputs]:
    """Each once: builds of one model have mostly the same."""
    every = (without_seed(sample.inputs) for model in models for sample in model.samples())
    return list({tuple((n, a.shape, hash(a.tobytes())) for n, a in sorted(s.items())): s for s in every}.values())
