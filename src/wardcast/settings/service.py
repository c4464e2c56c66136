"""The settings of the `[service]` table."""

from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveInt, field_validator

from wardcast.core.time_index import SUBDAILY, Frequency
from wardcast.settings.base import StrictModel


class Service(StrictModel):
    time_zone: ZoneInfo = ZoneInfo("UTC")
    refresh_at: time = time(6)
    # The interval of the refresh for jobs finer than a day.
    refresh_every: Frequency = "hour"
    host: str = "127.0.0.1"
    port: int = Field(default=4200, ge=1, le=65535)
    # Where `serve` shows the report. By default on `host`, at the port after `port`.
    report_host: str | None = None
    report_port: int | None = Field(default=None, ge=1, le=65535)
    # An Apprise URL. `${NAME}` stands for that environment variable.
    notify: str | None = None
    dask_scheduler: str | None = None
    workers: PositiveInt = 2
    seed: int = Field(default=0, ge=0, lt=2**31)
    is_simulated: bool = False
    download_seconds: PositiveInt = 600
    stall_seconds: PositiveInt = 30
    download_megabytes: PositiveInt = 1000
    keep_snapshots: PositiveInt = 3
    keep_downloads: PositiveInt = 7
    # For this long every subdaily forecast is retained, and afterwards one a day.
    keep_hourly_days: PositiveInt = 3
    keep_prefect_days: PositiveInt = 30

    @field_validator("refresh_at", mode="before")
    @classmethod
    def _parse_time(cls, value: object) -> time:
        try:
            return value if isinstance(value, time) else time.strptime(str(value), "%H:%M")
        except ValueError:
            raise ValueError(f"write the time as 06:00 (24-hour clock), got '{value}'") from None

    @field_validator("refresh_every", mode="before")
    @classmethod
    def _parse_interval(cls, value: object) -> object:
        if (interval := "hour" if value == "1 hour" else value) not in SUBDAILY:
            raise ValueError(f"write '1 hour' to '12 hours', dividing 24, got '{value}'")
        return interval

    @property
    def report_address(self) -> tuple[str, int]:
        return self.report_host or self.host, self.report_port or self.port + 1

    def get_now(self) -> datetime:
        """Return the current time in `time_zone`, to the second."""
        return datetime.now(self.time_zone).replace(microsecond=0)

    def get_today(self) -> date:
        """Return the current date in `time_zone`."""
        return self.get_now().date()
