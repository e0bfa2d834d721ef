"""Settings, read from ABPLATFORM_* environment variables."""

from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from abplatform.errors import InputError, unknown

DATABASE_FILE = Path("abplatform.db")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ABPLATFORM_", env_ignore_empty=True)

    database_url: str = f"sqlite:///{DATABASE_FILE}"
    experiments: Path = Path("experiments")
    timezone: ZoneInfo | None = None  # unset: the zone that the database keeps
    check_seconds: float = Field(default=1, gt=0, le=86_400)
    retention_days: int | None = Field(default=None, ge=14, le=36_500)  # unset: keep everything
    alert_urls: SecretStr = SecretStr("")
    webhook_urls: SecretStr = SecretStr("")
    webhook_secret: SecretStr = SecretStr("")
    public_url: str = Field(default="", pattern=r"^$|^https?://\S+$")

    @field_validator("timezone", mode="before")
    @classmethod
    def _known_zone(cls, name: object) -> object:
        if isinstance(name, str) and name not in (zones := available_timezones()):
            raise ValueError(unknown("time zone", name, sorted(zones)))
        return name


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(f"ABPLATFORM_{str(first['loc'][0]).upper()}: {cause}") from None
