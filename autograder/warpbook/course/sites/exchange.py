"""Every submission in nbgrader's exchange. nbgrader's own `collect` takes only each student's last."""

import logging
import pwd
import re
from contextlib import chdir
from datetime import UTC, tzinfo
from pathlib import Path

import dateutil.tz

from warpbook.course.layout import Course
from warpbook.course.policy.rules import checked_id
from warpbook.course.sites.downloads import Work, listing
from warpbook.course.stamps import parse_stamp
from warpbook.errors import UsageError


def from_exchange(course: Course, lab: str, unmatched: dict[str, str], notices: list[str]) -> list[Work]:
    inbound, clock, check_owner = _inbound(course)
    try:
        folders = sorted(inbound.iterdir())
    except OSError as error:
        raise UsageError(
            f"Cannot read nbgrader's exchange, {inbound}: {error.strerror}. Set c.Exchange.root in nbgrader_config.py "
            f"and run `nbgrader release_assignment {lab}`, or collect a folder or a zip with --from."
        ) from None
    works = []
    for folder in folders:
        match = re.fullmatch(rf"(.+)\+{re.escape(lab)}\+(.+?)(\+[\w=-]{{12}})?", folder.name)
        if match is None:
            continue
        skipped: dict[str, str] = {}
        try:
            student, time = checked_id(match[1]), parse_stamp(match[2], clock)
            if time is None and (zone := re.fullmatch(r"[\d-]+ [\d:.]+ ([A-Z]+)", match[2])):
                raise ValueError(
                    f"{zone[1]} does not say where its clock is; give the course's nbgrader_config.py "
                    "the c.Exchange.timezone that students have"
                )
            if time is None or folder.is_symlink() or not folder.is_dir():
                raise ValueError("it is not a folder that `nbgrader submit` made")
            with listing(folder, skipped) as files:
                work = Work(student, {file.name: file for file in files}, time.replace(tzinfo=UTC))
            if "timestamp.txt" not in work.files:  # nbgrader writes it last
                raise ValueError("it is still being submitted, or was cut short")
        except (ValueError, UsageError) as error:
            unmatched[folder.name] = str(error).removesuffix(".")
            continue
        works.append(work)
        unmatched |= {f"{folder.name}/{name}": why for name, why in skipped.items()}
        if check_owner and (owner := _owner(folder)) != student:
            notices.append(f"{folder.name} is in the name of {student}, but belongs to the account {owner}.")
    return works


def _inbound(course: Course) -> tuple[Path, tzinfo | None, bool]:
    """By nbgrader's settings: the folder, its clock, and whether work should belong to its student's account."""
    from nbgrader.apps.baseapp import NbGrader
    from nbgrader.coursedir import CourseDirectory
    from nbgrader.exchange import ExchangeFactory, default

    with chdir(course.root):
        app = NbGrader(log_level=logging.ERROR)
        app.load_config_file()
        coursedir = CourseDirectory(config=app.config)
        collect = ExchangeFactory(config=app.config).Collect(coursedir=coursedir, config=app.config)
        if not isinstance(collect, default.ExchangeCollect):
            raise UsageError(
                "This course's exchange is not a shared folder. Collect with `nbgrader collect LAB --update`, "
                "and run `warpbook grade` after each time, which keeps what it finds."
            )
        folder = Path(collect.root, coursedir.course_id, "inbound").resolve()
        return folder, dateutil.tz.gettz(collect.timezone), bool(collect.check_owner)


def _owner(folder: Path) -> str:
    account = folder.stat().st_uid
    try:
        return pwd.getpwuid(account).pw_name
    except KeyError:
        return str(account)
