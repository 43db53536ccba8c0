"""course.toml. A feature with settings adds a table to `Settings`, and its defaults to templates/course.toml."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from warpbook.course.policy.rules import CourseRules
from warpbook.course.ranking.rules import Rules
from warpbook.course.reading import as_utf8
from warpbook.course.runner import RunnerRules
from warpbook.errors import UsageError
from warpbook.jobs.job import Limits

VERSION = 1


class Settings(CourseRules):
    version: Literal[1] = 1
    address: str = ""  # where students get the releases, for a notebook that is alone in its folder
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


def refuse_newer(version: int, known: int, what: str) -> None:
    if version > known:
        raise UsageError(f"{what} has format version {version}, and this warpbook reads {known}. Upgrade warpbook.")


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
