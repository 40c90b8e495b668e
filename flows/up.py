"""`tvmflow up`: the servers that the environment does not name, the deployments and a worker."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import psutil
from filelock import lock_descriptor

from tvmflow.flows import client as prefect_client
from tvmflow.flows import home
from tvmflow.flows.server import MlflowServer, PrefectServer, Server
from tvmflow.ops.job import Job
from tvmflow.support import credentials
from tvmflow.support.errors import TvmflowError
from tvmflow.support.files import locked
from tvmflow.support.lazy import long_lived
from tvmflow.support.settings import ADDRESSES_FILE, Addresses, Settings

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

_STOP_SECONDS, _WATCH_SECONDS = 30, 60


def up(
    jobs: Sequence[Job],
    prefect_port: int,
    mlflow_port: int,
    limit: int,
    announce: Callable[[dict[str, str]], None],
    verbose: bool = False,
) -> None:
    """Serve until Ctrl-C or SIGTERM. `announce` gets the rows to show once everything answers."""
    settings = Settings()
    home.check()
    prefect_client.configure(settings, verbose)
    _prepare_environment(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        addresses = stack.enter_context(_claimed(settings.home / ADDRESSES_FILE))
        prefect = None if settings.prefect_api_url else stack.enter_context(PrefectServer(prefect_port))
        mlflow = None if settings.has_mlflow_server else stack.enter_context(MlflowServer(mlflow_port))
        servers = [server for server in (prefect, mlflow) if server]
        for server in servers:
            server.start()
        with long_lived():
            from tvmflow.flows import deployments, recovery

        deployments.check(jobs)
        started = Addresses(
            prefect_api_url=prefect and prefect.wait(),
            mlflow_url=mlflow and mlflow.wait(),
            mlflow_database=credentials.scrub(settings.tracking_uri),
        )
        api_url = started.prefect_api_url or str(settings.prefect_api_url)
        client = stack.enter_context(prefect_client.connected(api_url))
        if settings.webhook_url:
            deployments.notify(client, settings.webhook_url)
        recovery.close_dead_runs(client)
        # On a shared server, other machines register their own jobs.
        lines = deployments.register(client, jobs) + (deployments.remove_others(client, jobs) if prefect else [])
        print(started.model_dump_json(), file=addresses, flush=True)
        rows = {
            "Prefect": api_url.removesuffix("/").removesuffix("/api"),
            "MLflow": str(settings.mlflow_ui_url),
            "store": settings.store_uri,
            "deployments": "\n".join(lines),
            "earlier runs": str(prefect_client.count_runs(client)),
        }
        _work(limit, servers, partial(_watch, client), lambda: announce(credentials.scrub_values(rows)))
        addresses.truncate(0)
        recovery.close_dead_runs(client)
        if prefect:
            prefect_client.wait_until_recorded(client, [])


def _prepare_environment(settings: Settings) -> None:
    """Flow runs and servers start in other folders, and the runs find this interpreter by its name."""
    os.environ["TVMFLOW_HOME"] = str(settings.home)
    if settings.store and "://" not in settings.store:
        os.environ["TVMFLOW_STORE"] = str(Path(settings.store).expanduser().absolute())
    scheme, _, database = settings.tracking_uri.partition(":///")
    if settings.mlflow_tracking_uri and scheme == "sqlite":
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path(database).absolute()}"
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "3")
    # Prefect's worker would start a run up to ten seconds early, and the run would then hold its place waiting.
    os.environ.setdefault("PREFECT_WORKER_PREFETCH_SECONDS", "1")


@contextmanager
def _claimed(path: Path) -> Iterator[TextIO]:
    with path.open("a") as file:
        with locked(path.parent):  # a command that looks for the servers holds the file's lock for an instant
            claimed = lock_descriptor(file.fileno(), blocking=False)
        if not claimed:
            where = Settings().running.prefect_api_url
            raise TvmflowError(f"tvmflow up already runs on {path.parent}" + (f", at {where[:-4]}" if where else ""))
        file.truncate(0)
        yield file


def _watch(client: "SyncPrefectClient") -> None:
    """Just after a reboot, a dead run cannot be told from one in another container. Later it can."""
    import httpx
    from prefect.exceptions import ObjectNotFound

    from tvmflow.flows import recovery, schedules

    with suppress(httpx.HTTPError, ObjectNotFound):  # the next look makes up for it
        recovery.close_dead_runs(client)
        schedules.report_overdue(client)


def _work(limit: int, servers: Sequence[Server], watch: Callable[[], None], on_start: Callable[[], None]) -> None:
    """Run Prefect's worker until a signal comes or a server ends, and then end the flow runs that it started."""
    import anyio
    import anyio.to_thread
    from prefect.workers.process import ProcessWorker

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))

    def ended() -> list[Server]:
        return [server for server in servers if server.process.poll() is not None]

    def flow_runs() -> list[psutil.Process]:
        others = {server.process.pid for server in servers}
        return [child for child in psutil.Process().children() if child.pid not in others]

    async def keep_watch() -> None:
        while True:
            await anyio.sleep(_WATCH_SECONDS)
            await anyio.to_thread.run_sync(watch, abandon_on_cancel=True)

    async def work() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(ProcessWorker(prefect_client.POOL, limit=limit).start, False, False, lambda _: None)
            group.start_soon(keep_watch)
            on_start()
            while not signals and not ended():
                await anyio.sleep(0.2)
            stopping = flow_runs()
            _send(stopping, signal.SIGTERM)
            with anyio.move_on_after(_STOP_SECONDS):
                while any(run.is_running() for run in stopping) and len(signals) < 2:
                    await anyio.sleep(0.1)
            _send(flow_runs(), signal.SIGKILL)
            group.cancel_scope.cancel()

    try:
        anyio.run(work)
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for server in ended():
        raise server.failure("has stopped")


def _send(processes: Sequence[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
