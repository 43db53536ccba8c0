"""An instructor's commands that set up a course and its labs: demo, init, validate and release."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from warpbook.cli.arguments import (
    SourceLab,
    course_root,
    find_source,
)
from warpbook.errors import MachineError
from warpbook.terminal import complain, counted, near, progress, say

_MOST_NAMES = 12


def demo(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the course goes.")] = Path("demo-course"),
) -> None:
    """Make a course with a sample class, and grade it."""
    from warpbook.cli.grade import show_scores
    from warpbook.course.demo import LABS, STUDENTS, demo_course, release_and_submit
    from warpbook.course.grading import batch
    from warpbook.course.release.wheel import write_install
    from warpbook.process.sandbox import probe

    complain(f"Making a course in {directory}. Its four students are samples, made from the references.")
    course = demo_course(directory.resolve(), LABS)
    write_install(course.root / "release")
    sandbox = probe()
    if sandbox.kind is None:
        complain(f"The samples are warpbook's own code, so the demo goes on without a sandbox. {sandbox.problem}")

    options = batch.Options(force=True, sandbox=sandbox.kind is not None)
    bugs, tables = {}, []
    for lab in LABS:
        with progress(f"Grading {lab}", len(STUDENTS)) as step:
            bugs[lab] = release_and_submit(course, lab)
            results = batch.grade(course, lab, STUDENTS, options, step)
        if error := next((result.error for result in results if result.action == "failed"), None):
            raise MachineError(error)
        graded = {row.student: row for row in batch.rows_of(course, lab, STUDENTS)}
        tables.append([graded[student] for student in STUDENTS])

    say()
    show_scores(tables)
    say("\nAccuracy is the MLP's on MNIST in labs 01 and 03, and the CNN's on Fashion-MNIST in labs 08 and 10.")
    if any(row.pending_points for rows_of_lab in tables for row in rows_of_lab):
        say("Kernels ran on the emulator. Op Time, and the CNN on all 10,000 images, wait for a run on a GPU.")
    say("The bugs of sample-bug:")
    for lab, bug in bugs.items():
        say(f"  {lab}: {bug}")
    say(f"\nEach submission's feedback is in {near(course.root / 'feedback')}. For one, open")
    say(f"  {near(course.feedback('sample-bug', LABS[min(1, len(LABS) - 1)]))}")
    say(f"{near(course.root)} is a real course. Try `warpbook export` in it, or `warpbook lab` for formgrader.")


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder, or an nbgrader course.")],
) -> None:
    """Make an nbgrader course with a copy of every lab, or add the labs to one."""
    from warpbook.course.layout import SEED
    from warpbook.course.setup.create import create_course, is_nbgrader_course
    from warpbook.labformat.lab_files import SETTINGS, lab_names

    existed, joined = (directory / SETTINGS).exists(), is_nbgrader_course(directory)
    had_seed = (directory / SEED).exists()
    course = create_course(directory)
    labs = lab_names(course.solutions)
    done = "Completed the" if existed else "Joined the nbgrader" if joined else "Made a"
    say(f"{done} course in {course.root}, with {counted(len(labs), 'lab')}.")
    if joined and not existed:
        say("nbgrader_config.py and .gitignore keep your lines, and have some more. Restart JupyterLab if it runs.")
    if existed:
        say("Labs that you deleted stay deleted. `warpbook upgrade LAB` brings one back.")
    if existed and not had_seed:
        say(f"This copy had no seed, so it has a new one. To grade as another copy does, take that one's {SEED}.")
    say(f"Hidden cases are drawn from the secret in {near(course.root / SEED)}. Back it up with the gradebook.")
    say(f"Next, in that folder: warpbook release {labs[0] if labs else 'LAB'}")


def validate(lab: SourceLab) -> None:
    """Grade a lab's reference, its blank and its wrong answers."""

    course, lab = find_source(lab)

    from warpbook.course.release import validation

    say(f"Grading the reference, the blank and the wrong answers of {lab}.")
    report = validation.validate(course, lab)
    for line in validation.unchecked_lines(report.unchecked):
        say(line)
    if faults := (*report.faults, *report.wrong_faults):
        raise validation.BrokenLab(lab, faults)
    if not (passed := len(report.reference.keys() - report.unchecked.keys())):
        say(f"No answer of {lab} could be judged here. Its cases can be drawn.")
        return
    say(f"The reference passes {counted(passed, 'check')}, hidden cases included, and a blank earns nothing.")
    if report.wrong:
        say(f"{counted(len(report.wrong), 'wrong answer')} failed as wrong.toml says.")


def release(
    lab: SourceLab,
    note: Annotated[str, typer.Option(help="What has changed, for students.")] = "",
) -> None:
    """Check a lab, and build the students' copy and their wheel."""
    from warpbook.course.policy.owners import submitters_of

    course, lab = find_source(lab)

    from warpbook.course.release import publish
    from warpbook.course.release.wheel import write_install

    say(f"Checking and building {lab}.")
    released = publish.release(course, lab, note)
    wheel = write_install(course.root / "release")
    for line in released.unchecked:
        say(line)
    number, folder = released.edition.number, near(released.folder)
    say(f"Release {number} of {lab} is in {folder}." if released.is_new else f"{folder} is as in release {number}.")
    for change in released.changes:
        say(f"  {change}.")
    if released.backup:
        say(f"source/{lab} was edited, or built in another copy of the course. It is saved in {near(released.backup)}.")
        say(f"To change the lab, edit solutions/{lab}.")
    say(f"Students install warpbook from {near(wheel)}. Give them the folder {near(wheel.parent)}.")
    if released.is_new and submitters_of(course, lab):
        say(f"To grade the submissions by this release: warpbook grade {lab}")


def guard_course() -> None:
    """Keep grades and solutions out of the wrong git repository. Every command in a course does this first."""
    root = course_root()
    if root is None or not (root / "solutions").is_dir():
        return
    from warpbook.course.setup import git

    try:
        if git.keep_private(root):
            complain("The course's .gitignore now lists what git may take, and leaves out the rest. Your lines stay.")
    except OSError as error:  # a course that may only be read can still be exported
        complain(f"Cannot update {root / '.gitignore'} ({error.strerror}), so `git add -A` may take grades.")
    if names := git.tracked_by_mistake(root)[:_MOST_NAMES]:
        complain(
            "Git goes on taking files that were added before .gitignore left them out. To keep one in git, add a "
            f"line !/NAME at the end of .gitignore. To stop, run this in {root}, which deletes no file:\n"
            f"  git rm -r --cached -- {shlex.join(names)}"
        )
