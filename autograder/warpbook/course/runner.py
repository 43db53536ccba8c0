"""The [runner] table of course.toml."""

from pydantic import Field

from warpbook.model import Model


class RunnerRules(Model):
    results: tuple[str, ...] = ()  # the labs whose grades, feedback and hidden results students may see
    page: bool = True  # whether the page with the queue and the rankings is served

    upload_mb: float = Field(default=16, gt=0, le=64)  # a notebook with its pictures
    queue_length: int = Field(default=2000, ge=1)  # runs and submissions that are not finished, of the whole class

    # For each student.
    requests_per_minute: int = Field(default=240, ge=1)
    submissions_per_hour: int = Field(default=12, ge=1)
    runs_per_hour: int = Field(default=30, ge=0)
    waiting_runs: int = Field(default=2, ge=1)

    # For each run. Whoever waits for the GPU's lock gives up after half an hour.
    run_seconds: float = Field(default=600, gt=0, le=1500)
    download_mb: float = Field(default=64, ge=0, le=512)
    download_files: int = Field(default=200, ge=0, le=10_000)
