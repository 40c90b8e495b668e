from concurrent.futures import ThreadPoolExecutor

import pytest

from tvmflow.flows.up import _claimed
from tvmflow.support.errors import TvmflowError
from tvmflow.support.settings import ADDRESSES_FILE, Addresses, Settings


def test_addresses_count_only_while_up_runs(tmp_path):
    settings, addresses = Settings(home=tmp_path), Addresses(mlflow_url="http://127.0.0.1:1")
    with _claimed(tmp_path / ADDRESSES_FILE) as file:
        print(addresses.model_dump_json(), file=file, flush=True)
        assert settings.running == addresses
        with pytest.raises(TvmflowError, match="already runs"), _claimed(tmp_path / ADDRESSES_FILE):
            pass
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: settings.running, range(400))) == [Addresses()] * 400
