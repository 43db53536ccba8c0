"""One job from start to end: the cells in a sandbox, the judge at each check."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path, PurePosixPath

from warpbook.cuda.driver import Card, cards
from warpbook.errors import MachineError
from warpbook.jobs import machine_checks, warm_caches
from warpbook.jobs.job import Cell, Job, Outcome, Output
from warpbook.jobs.kernels_first import EarlyVerdict, judge_kernels
from warpbook.jobs.notebook import outputs
from warpbook.jobs.notebook.outputs import notice
from warpbook.jobs.notebook.session import NotebookAnswer, Session
from warpbook.judge.judging import Judge
from warpbook.judge.lab import Lab, load_lab
from warpbook.judge.verdict import Verdict
from warpbook.labformat.lab_files import is_hidden
from warpbook.process import locks
from warpbook.process.locks import holding
from warpbook.process.sandbox import probe
from warpbook.process.sandbox.launching import Kind, Sandbox

WITHHELD = "[Not kept: this cell ran after an answer had seen hidden cases.]\n"


def run_job(job: Job) -> Outcome:
    """Run a job on this worker's card. A student's fault never raises, and the machine's raises MachineError."""
    kind = sandbox_kind(job.sandbox)
    card = next(iter(cards()), None)
    try:
        with locks.sharing(), tempfile.TemporaryDirectory(prefix="warpbook-lab-") as temporary:
            lab = unpack(job, Path(temporary, job.lab))
            warm_caches.build_once(lambda: machine_checks.prepare(lab, job.cells))
            given = {f"work/{name}": data for name, data in job.lab_files.items() if _given(job, name)}
            files = warm_caches.home_files() | given
            private = [Path(temporary), *map(Path, job.private)]
            return _retry_if_machine_failed(job, lab, card, lambda: Sandbox(kind, job.limits, private, files))
    except OSError as error:
        raise MachineError(
            f"The job could not be run: {error}. See that {tempfile.gettempdir()} has free space, or set TMPDIR."
        ) from error


def sandbox_kind(wanted: bool) -> Kind | None:
    if not wanted:
        return None
    found = probe()
    if not found.kind:
        raise MachineError(found.problem)
    return found.kind


def unpack(job: Job, folder: Path) -> Lab:
    """Write a job's lab into a folder, and load it."""
    for name, data in job.lab_files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return load_lab(folder, hidden=job.seed is not None or "hidden.py" in job.lab_files)


def _given(job: Job, name: str) -> bool:
    """Whether the notebook gets this file of the lab. Oracles and expected values stay with the judge."""
    path = PurePosixPath(name)
    judges = name in ("exercises.py", "expected.npz", "wrong.toml") or path.suffix in (".md", ".ipynb", ".pyc")
    return not judges and not is_hidden(name) and (job.given is None or name in job.given)


def _retry_if_machine_failed(job: Job, lab: Lab, card: Card | None, new_sandbox: Callable[[], Sandbox]) -> Outcome:
    """Run the job, and check that the machine caused none of its failures.

    A notebook may be killed, or raise MachineError, by its own fault or the machine's. Only its own fault repeats.
    """
    for _ in range(2):
        with new_sandbox() as sandbox:
            outcome, blames_machine = _judge(job, lab, card, sandbox)
        if blames_machine:
            machine_checks.require_everything(new_sandbox())
        elif not sandbox.signalled:
            break
    if any(verdict.status == "fail" for verdict in outcome.verdicts.values()):
        machine_checks.require_compiler(job.cells, outcome, new_sandbox())
        machine_checks.require_libraries(lab, outcome.verdicts.values(), card, new_sandbox())
    return outcome


def _judge(job: Job, lab: Lab, card: Card | None, sandbox: Sandbox) -> tuple[Outcome, bool]:
    """Run the cells and checks. Returns the outcome, and whether the notebook raised MachineError."""
    own_card = card if lab.notebook_needs_gpu else None
    with (
        Judge(lab, seed=job.seed, launcher=sandbox, card=card) as judge,
        closing(Session(sandbox, job.limits, own_card)) as session,
    ):
        if not own_card:
            return _run_cells(job, judge, session, {}), session.blames_machine
        early = judge_kernels(job.cells, judge, Session(sandbox, job.limits, None))
        session.start()
        with holding(own_card), closing(session):
            return _run_cells(job, judge, session, early), session.blames_machine


def _run_cells(job: Job, judge: Judge, session: Session, early: Mapping[str, EarlyVerdict]) -> Outcome:
    verdicts: dict[str, Verdict] = {}
    shown: dict[str, list[Output]] = {}
    tainted: list[Cell] = []
    for cell in job.cells:
        if cell.check:
            exercise, answers = cell.check[0], [NotebookAnswer(session, name) for name in cell.check[1]]
            if cell.id in early and early[cell.id].stands(answers):
                verdicts[cell.id] = judge.verdicts[exercise] = early[cell.id].verdict
            else:
                verdicts[cell.id] = judge.verdict(exercise, answers)
            continue
        shown[cell.id] = session.run(cell)
        if verdicts and job.seed is not None and cell in session.completed[-1:]:
            tainted.append(cell)
        elif verdicts and job.seed is not None:
            shown[cell.id] = shown[cell.id][-1:]  # only the notice of why it was left out
    session.close()
    shown |= _untainted(session, tainted, shown)
    return Outcome(verdicts=verdicts, outputs=shown, notes=tuple(session.notes))


def _untainted(session: Session, tainted: list[Cell], shown: dict[str, list[Output]]) -> dict[str, list[Output]]:
    """Replace the outputs of cells that ran after a check, since an answer could leak hidden cases through them.

    Errors are taken from a second run, in a process that the judge does not talk to.
    """
    clean = {cell.id: [notice(WITHHELD)] if shown[cell.id] else [] for cell in tainted}
    if failed := [cell for cell in tainted if outputs.errors(shown[cell.id])]:
        clean |= {name: again for name, again in session.again(until=failed[-1]).items() if name in clean}
    return clean
