"""Make a course: an nbgrader course that is wired to warpbook, with every lab's source for the instructor to edit."""

import re
import secrets
import shutil
from pathlib import Path

from warpbook import bundled
from warpbook.course import database
from warpbook.course.labfiles import lab_names
from warpbook.course.layout import PRIVATE, SEED, SETTINGS, Course, find_course, write_whole, writing
from warpbook.errors import UsageError
from warpbook.jobs.job import Limits

_TEMPLATES = Path(__file__).parent / "templates"
_FOLDERS = ("solutions", "source", "release", "submitted", "autograded", "feedback")


def create_course(root: Path, solutions: Path = bundled.SOLUTIONS) -> Course:
    """In a course that exists, this adds what is missing and changes nothing else."""
    root = root.resolve()
    if not solutions.is_dir():
        raise UsageError(
            "This is the students' install of warpbook, which has no solutions to make a course from. "
            "Install warpbook from its repository."
        )
    with writing(root):
        _refuse_other_folders(root)
        (root / PRIVATE).mkdir(parents=True, exist_ok=True, mode=0o700)
        limits = "\n".join(f"{name} = {value}" for name, value in Limits().model_dump().items())
        course_id = re.sub(r"[^A-Za-z0-9_-]+", "-", root.name).strip("-") or "course"
        files = {
            SETTINGS: _template("course.toml").replace("$limits", limits),
            "nbgrader_config.py": _template("nbgrader_config.txt").replace("$course_id", course_id),
            ".gitignore": _template("gitignore"),
            SEED: f"{secrets.token_hex(32)}\n",
        }
        for name, text in files.items():
            if not (root / name).exists():
                write_whole(root / name, text.encode())
        (root / SEED).chmod(0o600)
        for name in _FOLDERS:
            (root / name).mkdir(exist_ok=True)
        for lab in lab_names(solutions):
            if not (root / "solutions" / lab).exists():
                _copy_whole(solutions / lab, root / "solutions" / lab, scratch=root / PRIVATE / "copying")
    course = find_course(root)
    if not course.gradebook.exists():
        database.create(course.gradebook)
    return course


def _refuse_other_folders(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file. Name a new or empty folder for the course.")
    if root.is_dir() and not (root / SETTINGS).exists() and any(root.glob("[!.]*")):
        raise UsageError(f"{root} is not empty, and is not a warpbook course. Name a new or empty folder.")


def _copy_whole(source: Path, target: Path, scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(source, scratch, ignore=shutil.ignore_patterns("__pycache__", ".*"), copy_function=shutil.copyfile)
    for folder in (scratch, *filter(Path.is_dir, scratch.rglob("*"))):
        folder.chmod(folder.stat().st_mode | 0o700)  # an installed package may be read-only
    scratch.rename(target)


def _template(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")
