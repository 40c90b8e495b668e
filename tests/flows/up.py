"""`tvmflow up` as a process of its own, on free ports."""

import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.flows.api import Prefect
from tests.flows.forks import PATIENCE_SECONDS, session_of, wait_for


class Up:
    def __init__(self, folder: Path, *options: str) -> None:
        command = [sys.executable, "-m", "tvmflow", "up", "--prefect-port=0", "--mlflow-port=0", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes)
        self.pid = self.process.pid

    def wait_until_ready(self) -> None:
        self.printed = ""
        while "Ready" not in self.printed:
            self.printed += (line := self.process.stdout.readline())
            assert line, self.printed
        self.prefect_url, self.mlflow_url = re.findall(r"http://127\.0\.0\.1:\d+", self.printed)
        self.prefect = Prefect(f"{self.prefect_url}/api")

    def submit(self, **job) -> str:
        """A run as the form submits it."""
        deployment = self.prefect.get("/deployments/name/optimize/optimize")["id"]
        return self.prefect.post(f"/deployments/{deployment}/create_flow_run", parameters={"job": job})["id"]

    def stop(self, number: int = signal.SIGINT) -> tuple[int, str]:
        """The status and the last words, once all of its processes have ended."""
        self.process.send_signal(number)
        status = self.process.wait(PATIENCE_SECONDS)
        wait_for(lambda: not session_of(self.pid))
        return status, self.process.stdout.read().strip()

    def __enter__(self) -> "Up":
        return self

    def __exit__(self, *exception) -> None:
        with self.process:
            for member in session_of(self.pid):
                member.kill()
