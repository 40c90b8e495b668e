"""Addresses in MLflow's UI. Unless told otherwise it opens its GenAI view, which shows traces and no runs."""

import re

VIEW = "machine_learning"
# For the versions of the UI that choose the view by the experiment.
EXPERIMENT_KIND = {"mlflow.experimentKind": "custom_model_development"}


def run_url(server: str, experiment_id: str, run_id: str) -> str:
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs/{run_id}?workflowType={VIEW}"


def runs_url(url_of_a_run: str) -> str:
    """The table of all runs of that run's experiment."""
    return re.sub(r"/runs/\w+(\?\w+=\w+)?$", f"/runs?workflowType={VIEW}", url_of_a_run)
