"""Where tvmflow keeps its state, read from the environment."""

from pathlib import Path

from filelock import lock_descriptor
from platformdirs import user_data_path
from pydantic import BaseModel, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from tvmflow.support.credentials import scrub
from tvmflow.support.errors import TvmflowError
from tvmflow.support.files import locked

# In the home. `tvmflow up` keeps it locked, so that what a killed one leaves behind is ignored.
ADDRESSES_FILE = "up.json"


class Addresses(BaseModel):
    """The servers that a running `tvmflow up` has started."""

    prefect_api_url: str | None = None
    mlflow_url: str | None = None
    # The database that it serves there, without credentials.
    mlflow_database: str | None = None


class Settings(BaseSettings):
    """An empty variable counts as unset."""

    model_config = SettingsConfigDict(env_prefix="TVMFLOW_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("tvmflow"))
    store: str | None = None
    dask_address: str | None = None
    mlflow_public_url: str | None = Field(default=None, validation_alias="TVMFLOW_MLFLOW_UI_URL")
    webhook_url: SecretStr | None = None
    mlflow_tracking_uri: str | None = Field(default=None, validation_alias="MLFLOW_TRACKING_URI")
    prefect_api_url: str | None = Field(default=None, validation_alias="PREFECT_API_URL")

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @property
    def store_uri(self) -> str:
        return self.store or str(self.home / "store")

    @property
    def tracking_uri(self) -> str:
        return self.mlflow_tracking_uri or f"sqlite:///{self.home / 'mlflow' / 'mlflow.db'}"

    @property
    def prefect_url(self) -> str | None:
        """The API that flows report to. None: each command starts a temporary server."""
        return self.prefect_api_url or self.running.prefect_api_url

    @property
    def mlflow_ui_url(self) -> str | None:
        """Where a browser finds MLflow."""
        return self.mlflow_public_url or (self.tracking_uri if self.has_mlflow_server else self.running.mlflow_url)

    @property
    def mlflow_shortcut(self) -> str | None:
        """The server of `tvmflow up`, if it serves our database and a run depends on that command anyway."""
        running = self.running
        is_ours = running.mlflow_database == scrub(self.tracking_uri) and running.prefect_api_url
        return running.mlflow_url if is_ours and self.prefect_url == running.prefect_api_url else None

    @property
    def has_mlflow_server(self) -> bool:
        return self.tracking_uri.startswith(("http://", "https://"))

    @property
    def running(self) -> Addresses:
        try:
            # In turns, or one that looks would take another's lock for that of `up`.
            with locked(self.home), (self.home / ADDRESSES_FILE).open("r+") as file:
                if not lock_descriptor(file.fileno(), blocking=False):
                    return Addresses.model_validate_json(file.read())
        except (OSError, ValueError):  # none has run here, or it is only just starting
            pass
        return Addresses()

    def folder(self, name: str) -> Path:
        """A folder in the home, made on first use."""
        path = self.home / name
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TvmflowError(
                f"cannot create {path}: {error.strerror}; set TVMFLOW_HOME to a writable folder"
            ) from error
        return path
