"""MLflow's server and UI over the settings' database."""

import os
from pathlib import Path
from typing import Any

from tvmflow.support.settings import Settings
from tvmflow.tracking import Tracker, links

# The UI keeps its view in the browser, and has no setting for the first one. A person's own choice stays.
_CHOOSE_VIEW = f"""localStorage["mlflow.workflowType_v1"] ??= '"{links.VIEW}"'"""


def create_app() -> Any:
    """What `mlflow server` runs, without its four workers and its job queue, which would disturb timings."""
    settings = Settings()
    Tracker()  # creates the tables, under the lock that flows take too
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": settings.tracking_uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": settings.tracking_uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": (settings.folder("mlflow") / "artifacts").as_uri(),
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    from mlflow.server import app as pages
    from mlflow.server.fastapi_app import app

    index = Path(str(pages.static_folder), "index.html")
    if index.is_file():  # MLflow's source distribution has no UI
        page = index.read_text("utf-8").replace("<head>", f"<head><script>{_CHOOSE_VIEW}</script>", 1)
        pages.view_functions["serve"] = lambda: page
    return app
