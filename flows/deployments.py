"""What `tvmflow up` registers: a work pool, the deployments, and an automation that notifies."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.events.actions import CallWebhook
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.workers.process import ProcessWorker
from pydantic import SecretStr

from tvmflow.flows import form, schedules
from tvmflow.flows.client import POOL, pages
from tvmflow.flows.optimize import optimize
from tvmflow.flows.retune import retune
from tvmflow.flows.schedules import FROM_JOB_FILE, schedule_of
from tvmflow.ops.job import Job
from tvmflow.ops.report import words
from tvmflow.support import credentials
from tvmflow.support.errors import InputError
from tvmflow.support.files import slug
from tvmflow.tasks import events

_NOTIFIER = "tvmflow-notify"
# Slack, Mattermost and Rocket.Chat show `text`.
_MESSAGE = '{"event": {{ event.event | tojson }}, "text": {{ event.payload.text | tojson }}}'


def check(jobs: Sequence[Job]) -> None:
    names = ["retune"]
    for job in jobs:
        if job.schedule:
            schedule_of(job)
        if (name := slug(job.label)) in names:
            raise InputError(f"two deployments would be named retune/{name}; give each job its own name")
        if credentials.scrub_values(values := form.values(job)) != values:
            raise InputError(f"the job {name} holds a credential, which Prefect would show; put it in the environment")
        names.append(name)


def register(client: SyncPrefectClient, jobs: Sequence[Job]) -> list[str]:
    """Create or update the deployments, and describe each."""
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))
    lines = [_deploy(client, flow, flow.name) for flow in (optimize, retune)]
    return lines + [_deploy(client, retune, slug(job.label), job) for job in jobs]


def remove_others(client: SyncPrefectClient, jobs: Sequence[Job]) -> list[str]:
    """Delete the deployments of job files that are no longer given. Past runs stay, as do schedules from the UI."""
    wanted, lines = {slug(job.label) for job in jobs}, []
    ours = pages(client, "deployments", deployments={"tags": {"all_": [FROM_JOB_FILE]}})
    for deployment in [deployment for deployment in ours if deployment["name"] not in wanted]:
        # Those of version 0.1.0 have no slug to tell them by, but it always set a limit.
        if not deployment["global_concurrency_limit"] and (others := schedules.follow(client, deployment["id"], None)):
            outcome = f"runs only on {words.count(others, 'schedule')} from the UI"
        else:
            client.delete_deployment(deployment["id"])
            outcome = "is removed"
        lines.append(f"retune/{deployment['name']} {outcome}: its job was not given")
    return lines


def notify(client: SyncPrefectClient, url: SecretStr) -> None:
    """Have the server post each regression, failure and missed schedule to a webhook."""
    block = Webhook(url=url, headers={"Content-Type": "application/json"}).save(_NOTIFIER, overwrite=True)
    automation = AutomationCore(
        name=_NOTIFIER,
        description="Posts regressions, failures and missed schedules to TVMFLOW_WEBHOOK_URL.",
        trigger=EventTrigger(expect=set(events.ALARMS), for_each={"prefect.resource.id"}),
        actions=[CallWebhook(block_document_id=block, payload=_MESSAGE)],
    )
    if existing := client.read_automations_by_name(_NOTIFIER):
        client.update_automation(existing[0].id, automation)
    else:
        client.create_automation(automation)


def _deploy(client: SyncPrefectClient, flow: Flow[..., Any], name: str, job: Job | None = None) -> str:
    settings: dict[str, Any] = {
        "description": flow.description,
        "entrypoint": f"{flow.fn.__module__}.{flow.fn.__name__}",
        "pull_steps": [],
        "work_pool_name": POOL,
        # By name and not by path: a worker on another machine may take the run.
        "job_variables": {"command": f"{Path(sys.executable).name} -m tvmflow.flows.engine"},
        "parameter_openapi_schema": flow.parameters.model_dump_for_openapi(),
        # The job checks itself, and takes more spellings than its schema does.
        "enforce_parameter_schema": False,
    }
    if job:
        settings |= {"parameters": {"job": form.values(job)}, "tags": [FROM_JOB_FILE], "concurrency_limit": None}
    try:
        present = client.read_deployment_by_name(f"{flow.name}/{name}")
    except ObjectNotFound:
        deployment_id = client.create_deployment(client.create_flow(flow), name, **settings)
    else:
        # Creating it again would delete all of its schedules.
        deployment_id = present.id
        settings["tags"] = list(dict.fromkeys([*present.tags, *settings.get("tags", ())]))
        client.request("PATCH", "/deployments/{id}", path_params={"id": deployment_id}, json=settings)
    others = schedules.follow(client, deployment_id, schedule_of(job) if job and job.schedule else None)
    added = f", and on {words.count(others, 'schedule')} from the UI" if others else ""
    return f"{flow.name}/{name}, {(job and job.schedule) or 'on demand'}{added}"
