"""course.toml. A feature with settings adds a table to `Settings`, and its defaults to templates/course.toml."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from warpbook.course.settings.policy import CourseRules
from warpbook.course.settings.ranking import Rules
from warpbook.errors import UsageError
from warpbook.jobs.job import Limits
from warpbook.labformat.parse import as_utf8
from warpbook.model import Model, refuse_newer

VERSION = 1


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


class Settings(CourseRules):
    version: Literal[1] = 1
    address: str = ""  # where students get the releases, for a notebook that is alone in its folder
    gpu_points: bool = True  # False in a course that has no GPU to grade on
    limits: Limits = Limits()
    ranking: Rules = Rules()
    runner: RunnerRules = RunnerRules()


def read_settings(path: Path) -> Settings:
    text = as_utf8(path.read_bytes()).decode()
    try:
        # Text that is pasted from a web page brings no-break spaces.
        table = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " "))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    version = table.get("version")
    if type(version) is not int:
        raise UsageError(f"{path} needs the line `version = {VERSION}` above its first table.")
    refuse_newer(version, VERSION, str(path))
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        raise UsageError(describe(error, path)) from None


def describe(error: ValidationError, path: Path) -> str:
    """A line for each wrong value in a file."""
    lines = []
    for fault in error.errors():
        if fault["type"] == "extra_forbidden":
            cause = "there is no such setting; check its spelling, and the table that it is in"
        elif fault["type"] == "missing":
            cause = "it is missing"
        elif fault["type"] == "value_error":
            cause = str(fault["ctx"]["error"])
        else:
            cause = f"{fault['msg']}, not {fault['input']!r}"
        lines.append(f"{path}: {'.'.join(map(str, fault['loc']))}: {cause}.")
    return "\n".join(lines)
