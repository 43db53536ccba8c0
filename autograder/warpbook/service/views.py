"""What one student may see: their own runs, their team's submissions, and grades once the instructor publishes them."""

from collections.abc import Iterator

from warpbook.client.protocol import Grade, Status, Ticket
from warpbook.course import grades
from warpbook.course.database import opened
from warpbook.course.policy import dates
from warpbook.course.settings import Settings
from warpbook.service import queue
from warpbook.service.queue import Task
from warpbook.service.site import Refusal, Site

_SHOWN_RUNS = 10
_FAULT = "The runner failed, through no fault of yours."
_NOT_CURRENT = ("missing", "not graded", "outdated")


def ticket(site: Site, task: Task) -> Ticket:
    failed = f"{_FAULT} {'Try again.' if task.kind == 'run' else 'The submission is safe, and its time stands.'}"
    return Ticket(
        id=task.ticket,
        kind=task.kind,
        lab=task.lab,
        student=task.student,
        received=task.time,
        sha256=task.sha256,
        state=task.state,
        place=queue.place(site.storage, task),
        summary=failed if task.state == "failed" else task.summary,
        notes=tuple(_notes(site.course.settings, task)),
    )


def own_task(site: Site, student: str, name: str) -> Task:
    """Another's ticket is answered as one that does not exist."""
    for task in queue.first_tasks(site.storage, "id = ?", name):
        if _may_see(site.course.settings, student, task):
            return task
    raise Refusal(404, f"You have no run or receipt {name[:40]!r}. `warpbook status` lists yours.")


def result(site: Site, task: Task) -> str:
    content = site.storage.value("SELECT content FROM result WHERE ticket = ?", task.ticket)
    if content is None and task.state == "done":
        raise Refusal(410, f"The runner keeps only your last {queue.KEPT_RUNS} runs. Run the notebook again.")
    if content is None:
        raise Refusal(409, f"{task.ticket} has no result yet. `warpbook status` says where it stands.")
    return str(content)


def status(site: Site, student: str, asked: str) -> Status:
    settings, labs = site.course.settings, [site.lab(asked)] if asked else site.labs()
    people = {student}.union(*(settings.members(lab, settings.owner(lab, student)) for lab in labs))
    found = queue.first_tasks(site.storage, f"student IN ({', '.join('?' * len(people))})", *people)
    own = [task for task in found if task.lab in labs and _may_see(settings, student, task)]
    old_runs = [task for task in own if task.kind == "run"][:-_SHOWN_RUNS]
    return Status(
        student=student,
        queue=queue.length(site.storage),
        tickets=tuple(ticket(site, task) for task in own if task not in old_runs),
        grades=tuple(_grade(site, student, lab) for lab in labs if site.is_published(lab)),
    )


def feedback(site: Site, student: str, lab: str) -> bytes:
    if not site.is_published(lab):
        raise Refusal(403, f"Your instructor has not published the results of {lab} yet.")
    try:
        return site.course.feedback(student, lab).read_bytes()
    except FileNotFoundError:
        raise Refusal(404, f"You have no feedback on {lab} yet.") from None


def _may_see(settings: Settings, student: str, task: Task) -> bool:
    shared = task.kind == "submission" and settings.owner(task.lab, task.student) == settings.owner(task.lab, student)
    return task.student == student or shared


def _notes(settings: Settings, task: Task) -> Iterator[str]:
    if task.kind == "run":
        return
    members = settings.members(task.lab, settings.owner(task.lab, task.student))
    if len(members) > 1:
        yield f"It counts for the team: {', '.join(members)}."
    cells = [checkpoint.cells[0] for checkpoint in settings.lab(task.lab).checkpoints.values()]
    for deadline in filter(None, (settings.deadline(task.lab, task.student, cell) for cell in (*cells, ""))):
        what = f"the checkpoint {deadline.checkpoint}" if deadline.checkpoint else "the lab"
        due = f"{what}, due {dates.shown(deadline.due)}{' with your extension' * deadline.extended}"
        late = f"Late for {due}. Late work earns {deadline.late_credit:.0%}."
        yield f"In time for {due}." if deadline.met_by(task.time) else late


def _grade(site: Site, student: str, lab: str) -> Grade:
    course = site.course
    with opened(course.gradebook) as database:
        row = next(iter(grades.rows(course, database, lab, only=[student])), None)
    if row is None or row.status in _NOT_CURRENT:
        missing = row is None or row.status == "missing"
        return Grade(lab=lab, summary="nothing submitted" if missing else "waits to be graded", has_feedback=False)
    parts = ["no grade: the feedback says why" if row.score is None else f"{round(row.score, 2):g}/{row.max_score:g}"]
    for points, what in (
        (row.late_penalty, "were taken off for lateness"),
        (row.pending_points, "wait for a GPU"),
        (row.unmarked_points, "wait for a marker"),
    ):
        parts += [f"{round(points, 2):g} points {what}"] if points else []
    return Grade(lab=lab, summary="; ".join(parts), has_feedback=course.feedback(student, lab).is_file())
