"""Where tvmflow keeps its state, read from the environment."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from tvmflow.errors import TvmflowError


class Settings(BaseSettings):
    """An empty variable counts as unset."""

    model_config = SettingsConfigDict(env_prefix="TVMFLOW_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("tvmflow"))
    store: str | None = None
    dask_address: str | None = None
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
