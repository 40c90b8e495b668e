"""What the servers hold, as their users would ask for it."""

import httpx

from tests.flows.forks import wait_for
from tvmflow import records
from tvmflow.store import open_store


class Prefect:
    def __init__(self, url: str) -> None:
        self.url, self._client = url, httpx.Client(base_url=url, timeout=300)

    def get(self, path: str):
        return self._client.get(path).raise_for_status().json()

    def post(self, path: str, **body):
        return self._client.post(path, json=body).raise_for_status().json()

    def runs(self, name: str) -> list[dict]:
        return self.post("/flow_runs/filter", flow_runs={"name": {"any_": [name]}}, sort="START_TIME_ASC")

    def state(self, run_id: str) -> str:
        return self.get(f"/flow_runs/{run_id}")["state_type"]

    def outcome(self, run_id: str) -> dict:
        """The state that the run ends in."""
        wait_for(lambda: self.state(run_id) not in ("SCHEDULED", "PENDING", "RUNNING"), pause=1)
        return self.get(f"/flow_runs/{run_id}")["state"]

    def cancel(self, run_id: str) -> None:
        """What the UI's button sends."""
        self.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING", "name": "Cancelling"})

    def tasks(self, run_id: str) -> list[dict]:
        return self.post("/task_runs/filter", flow_runs={"id": {"any_": [run_id]}}, sort="EXPECTED_START_TIME_ASC")

    def finished_tasks(self, run_id: str, including: str) -> list[str]:
        """The names in order, once the server has recorded that all have completed."""

        def finished():
            states = {task["name"]: task["state_type"] for task in self.tasks(run_id)}
            return including in states and set(states.values()) == {"COMPLETED"} and list(states)

        return wait_for(finished)

    def artifacts(self, run_id: str) -> dict[str, dict]:
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run_id]}})
        return {artifact["key"] or artifact["type"]: artifact for artifact in found}

    def log(self, run_id: str) -> str:
        return "\n".join(
            line["message"] for line in self.post("/logs/filter", logs={"flow_run_id": {"any_": [run_id]}})
        )

    def events(self, event: str, run_id: str) -> list[dict]:
        query = {"event": {"prefix": [event]}, "related": {"id": [f"prefect.flow-run.{run_id}"]}}
        return self.post("/events/filter", filter=query)["events"]


def mlflow():
    from tvmflow.tracking import Tracker

    return Tracker().client


def mlflow_runs(name: str) -> list:
    """The oldest first."""
    experiment = (client := mlflow()).get_experiment_by_name(name)
    return client.search_runs([experiment.experiment_id], order_by=["start_time ASC"]) if experiment else []


def trials() -> list[records.Record]:
    return [record for record in records.from_store(open_store()) if not record.confirmed]
