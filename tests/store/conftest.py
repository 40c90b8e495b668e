import pytest

from tvmflow.store import open_store


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    return open_store(request.getfixturevalue("s3_uri") if request.param == "s3" else str(tmp_path / "mon dépôt 100%"))
