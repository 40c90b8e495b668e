"""`tvmflow bench --inputs` checks what it is given, or says that it has not."""

import json

import numpy as np
import pytest

import tvmflow
from tests import models
from tvmflow import VerificationError
from tvmflow.cli.bundles import bench
from tvmflow.export import export


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    tvmflow.compile(models.parse("g(float[9] x) => (float[9] y) { y = Neg(x) }"), threads=1, out=folder / "whole")
    np.savez(folder / "real.npz", x=np.full(9, 1000, np.float32))
    return folder


def _bench(folder, name, **options):
    bench(str(folder / name), inputs=folder / "real.npz", seconds=0.01, **options)


def test_the_given_inputs_are_checked(folder, capsys, monkeypatch):
    _bench(folder, "whole", against=["none"], as_json=True)
    result = json.loads(capsys.readouterr().out)
    assert (result["verified"], result["verified_on"], result["relative_error"]) == (True, "inputs", 0)

    run = tvmflow.Model.run
    monkeypatch.setattr(tvmflow.Model, "run", lambda self, inputs: {"y": run(self, inputs)["y"].clip(-100)})
    with pytest.raises(VerificationError, match="on the given inputs"):
        _bench(folder, "whole", against=["none"])


def test_a_slim_bundle_is_timed_and_says_that_nothing_was_checked(folder, capsys):
    export(folder / "whole", folder / "slim", "slim")
    _bench(folder, "slim", as_json=True)
    result = json.loads(capsys.readouterr().out)
    assert (result["verified"], result["verified_on"], result["relative_error"]) == (False, None, None)
    assert "slim" in result["unchecked"] and result["latency_ms"]["tvmflow"] > 0
    _bench(folder, "slim")
    assert "nothing was checked" in "".join(capsys.readouterr())
