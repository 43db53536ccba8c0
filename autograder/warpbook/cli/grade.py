"""An instructor's commands that grade and compare submissions: grade, ranking and similarity."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpbook.cli.arguments import (
    Jobs,
    NoSandbox,
    ReleasedLab,
    course_root,
    find_released,
)
from warpbook.errors import Error, UsageError
from warpbook.terminal import complain, counted, near, progress, say, show_table

if TYPE_CHECKING:
    from warpbook.course.export.rows import Row

_MOST_GROUPS, _MOST_NAMES = 30, 6  # in the terminal
_NUMERIC = ("Score", "Lost as late", "For a GPU", "To mark", "Accuracy", "Images", "Op Time")


def grade(
    lab: ReleasedLab,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Grade on this Dask cluster.")] = None,
    student: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this student. May be repeated.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Grade again what has not changed.")] = False,
    regroup: Annotated[
        bool, typer.Option("--regroup", help="Apply today's teams to work that was graded with others.")
    ] = False,
    no_sandbox: NoSandbox = False,
) -> None:
    """Grade the submissions of a lab, and write their feedback."""
    from warpbook.course.export.rows import changes, rows
    from warpbook.course.gradebook.connection import opened
    from warpbook.course.grading import batch
    from warpbook.course.policy.owners import owner_of

    if regroup and student:
        raise UsageError("--regroup is for the whole lab, so it cannot go with --student.")
    course, lab = find_released(lab)
    with opened(course.gradebook) as database:
        before = batch.regroup(course, database, lab) if regroup else []
        for warning in batch.warnings_for(course, database, lab):
            complain(warning)
        if misplaced := batch.misplaced_notebooks(course, database):
            more = f" and {counted(len(misplaced) - 1, 'other notebook')}" if misplaced[1:] else ""
            complain(f"Left out: {near(misplaced[0])}{more}. A submission belongs in submitted/STUDENT/LAB/.")
    students = batch.owners_to_grade(course, lab, student or ())
    if not students and not regroup:
        say(f"There is nothing to grade. Put each student's notebook in submitted/STUDENT/{lab}/.")
        return

    with progress(f"Grading {lab}", len(students)) as step:
        results = batch.grade(course, lab, students, batch.Options(jobs, scheduler, force, not no_sandbox), step)
    graded = batch.rows_of(course, lab, students)
    show_scores([graded])
    if regroup:
        with opened(course.gradebook) as database:
            moved = changes(before, rows(course, database, lab))
        say("\n".join(["\nRegrouped:", *moved]) if moved else "\nRegrouping changed no grade.")
    unreadable = {owner_of(course, lab, row.student) for row in graded if row.status == "unreadable"}
    actions = [result.action for result in results if result.student not in unreadable]
    rest = f", {len(unreadable)} unreadable" if unreadable else ""
    say(f"\n{actions.count('graded')} graded, {actions.count('unchanged')} unchanged{rest}.")
    say(f"Feedback is in {near(course.feedback('STUDENT', lab))}.")
    if any(row.pending_points for row in graded):
        say("Some points wait for a GPU. Run this again on a machine with one, or with --scheduler.")
        say(
            f"If you have none, set gpu_points = false in course.toml, and release {lab} again."
            if course.settings.gpu_points
            else f"If you have none, and released {lab} after you set gpu_points, give those scores in formgrader."
        )
    if any(row.unmarked_points for row in graded):
        say("Some answers wait for a grader. Mark them in formgrader, then run this again to refresh the feedback.")
    for row in graded:
        for note in row.notes:
            complain(f"{row.student}: {'No grade. ' * (row.status == 'unreadable')}{note}")

    failures: dict[str, list[str]] = {}
    for result in results:
        if result.action == "failed":
            failures.setdefault(result.error, []).append(result.student)
    for error, names in failures.items():
        complain(f"Not graded, through no fault of theirs: {', '.join(names)}.\n{error}")
    if left := unreadable.union(*failures.values()):
        raise Error(f"{counted(len(left), 'submission')} could not be graded. No score of 0 was given for that.")


def ranking(
    lab: ReleasedLab,
    final: Annotated[bool, typer.Option("--final", help="Measure every entry afresh, and give the points.")] = False,
    names: Annotated[bool, typer.Option("--names", help="Show who is who. The page never does.")] = False,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Measure on this Dask cluster.")] = None,
    no_sandbox: NoSandbox = False,
) -> None:
    """Show a lab's entries by Op Time, under pseudonyms, and write the same as a page.

    Outside a course, this asks the runner, and marks your own line.
    """
    if course_root() is None:
        if final or names or jobs or scheduler or no_sandbox:
            raise UsageError(f"{Path.cwd()} is not in a course, and these options are for its instructor alone.")
        from warpbook.student.client.commands import show_ranking

        show_ranking(lab)
        return

    from warpbook.course.gradebook.connection import opened
    from warpbook.course.grading.batch import Options
    from warpbook.course.policy.owners import submitters_of
    from warpbook.course.policy.pseudonyms import pseudonym_of
    from warpbook.course.policy.students import login_of
    from warpbook.course.ranking.board import board, records_of, write_page
    from warpbook.course.ranking.final import finalize, refresh_baselines
    from warpbook.cuda.driver import cards
    from warpbook.student.client.board import show_board

    course, lab = find_released(lab)
    options = Options(jobs=jobs, scheduler=scheduler, sandbox=not no_sandbox)
    with opened(course.gradebook) as database:
        board(course, database, lab)  # refuses a lab with nothing to rank
    if final:
        with progress(f"Measuring {lab}", len(submitters_of(course, lab))) as step:
            finalize(course, lab, options, step)
    elif scheduler or cards():
        try:
            refresh_baselines(course, lab, options)
        except Error as error:  # the entries are still worth showing
            complain(str(error))
    with opened(course.gradebook) as database:
        shown = board(course, database, lab)
        students = list(records_of(course, database, lab)) if names else []
    show_board(shown, {pseudonym_of(course, student): login_of(course, student) for student in students})
    say(f"\nThe page is {near(write_page(course, shown))}.")


def similarity(
    lab: ReleasedLab,
    threshold: Annotated[int, typer.Option(min=50, max=100, metavar="PERCENT", help="List from this likeness.")] = 90,
) -> None:
    """List answers that are close to each other or to a reference. No score changes."""
    from warpbook.course.gradebook.connection import opened
    from warpbook.course.gradebook.releases import load_edition
    from warpbook.course.similarity.comparing import compare
    from warpbook.course.similarity.page import named, write_page

    course, lab = find_released(lab)
    with opened(course.gradebook) as database:
        edition = load_edition(database, lab)
    report = compare(course, edition, threshold / 100)
    say(f"{report.lab}: {counted(report.compared, 'submission')}, {counted(len(report.groups), 'group')} alike.")
    rows = []
    for group in report.groups[:_MOST_GROUPS]:
        names = [named(course, report.lab, owner) for owner in [None] * group.has_reference + group.owners]
        more = f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
        rows.append([group.exercise, group.likeness, str(group.size), ", ".join(names[:_MOST_NAMES]) + more])
    if rows:
        show_table(["Exercise", "Alike", "Length", "Who"], [rows], numeric=["Alike", "Length"])
        say("Likeness is a reason to look, and no proof.")
    for owner, why in report.unread.items():
        complain(f"Not compared: {owner}: {why}")
    shows = f", with all {len(report.groups)} groups," if report.groups[_MOST_GROUPS:] else ""
    say(f"The page{shows} is {near(write_page(course, report))}.")


def show_scores(labs: Sequence[Sequence["Row"]]) -> None:
    several = len(labs) > 1
    sections = [[_line(row, row.lab if several and row is rows[0] else "", several) for row in rows] for rows in labs]
    show_table(("Lab", "Student", "Team", *_NUMERIC, "Status"), sections, _NUMERIC)
    if used := sorted({row.card for rows in labs for row in rows if row.card}):
        say(f"Op Times are from: {', '.join(used)}.")
    if any(_unreliable(row) for rows in labs for row in rows):
        say("A time marked ? is unreliable: something else was using the card. The next `grade` takes it again.")


def _unreliable(row: "Row") -> bool:
    return any(not time.reliable for exercise in row.exercises.values() for time in exercise.op_times)


def _line(row: "Row", lab: str, brief: bool) -> tuple[str, ...]:
    return (
        lab,
        row.student,
        row.team or "",
        "" if row.score is None else f"{round(row.score, 2):g}/{row.max_score:g}",
        f"{round(row.late_penalty, 2):g}" if row.late_penalty else "",
        f"{row.pending_points:g}" if row.pending_points else "",
        f"{row.unmarked_points:g}" if row.unmarked_points else "",
        "" if row.accuracy is None else f"{row.accuracy:.4f}",
        "" if row.accuracy_images is None else f"{row.accuracy_images:,}",
        "" if row.op_time_ms is None else f"{row.op_time_ms:.3f} ms{'?' * _unreliable(row)}",
        "" if brief and row.score is not None else row.status,
    )
