"""One job from start to end: the cells in a sandbox, the judge at each check."""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path, PurePosixPath

from warpbook.cuda.driver import Card, cards
from warpbook.errors import MachineError
from warpbook.jobs import outputs, soundness, warm
from warpbook.jobs.job import Cell, Job, Outcome
from warpbook.jobs.session import Ran, Session, Variable
from warpbook.jobs.transcript import notice
from warpbook.judge.judging import Judge
from warpbook.judge.lab import Lab, load_lab
from warpbook.judge.lock import holding
from warpbook.judge.sandbox import probe
from warpbook.judge.sandbox.launching import Kind, Sandbox
from warpbook.judge.verdict import Verdict

WITHHELD = "[Not kept: this cell ran after an answer had seen hidden cases.]\n"


def run_job(job: Job) -> Outcome:
    """On this worker's card. No fault of the student's raises; one of the machine's raises MachineError."""
    kind = _kind(job)
    card = next(iter(cards()), None)
    try:
        with tempfile.TemporaryDirectory(prefix="warpbook-lab-") as temporary:
            lab = _unpack(job, Path(temporary, job.lab))
            soundness.prepare(job.cells)
            files = warm.home_files() | {f"work/{name}": data for name, data in job.lab_files.items() if _given(name)}
            private = [Path(temporary), *map(Path, job.private)]
            return _vouched(job, lab, card, lambda: Sandbox(kind, job.limits, private, files))
    except OSError as error:
        raise MachineError(
            f"The job could not be run: {error}. See that {tempfile.gettempdir()} has free space, or set TMPDIR."
        ) from error


def _kind(job: Job) -> Kind | None:
    if not job.sandbox:
        return None
    found = probe()
    if not found.kind:
        raise MachineError(found.problem)
    return found.kind


def _unpack(job: Job, folder: Path) -> Lab:
    for name, data in job.lab_files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return load_lab(folder, hidden=job.seed is not None or "hidden.py" in job.lab_files)


def _given(name: str) -> bool:
    """Whether the notebook gets this file of the lab. Oracles and expected values stay with the judge."""
    path = PurePosixPath(name)
    judges = name in ("exercises.py", "expected.npz", "wrong.toml") or path.suffix in (".md", ".ipynb", ".pyc")
    return not judges and not any(part.startswith("hidden") for part in path.parts)


def _vouched(job: Job, lab: Lab, card: Card | None, new_sandbox: Callable[[], Sandbox]) -> Outcome:
    """An outcome in which the machine had no part."""
    # A notebook that is killed may have killed itself, or someone else may have. Only the first happens twice.
    for _ in range(2):
        with new_sandbox() as sandbox:
            verdicts, ran, notes = _judge(job, lab, card, sandbox)
        if not sandbox.signalled:
            break
    if any(cell.blames_machine for cell in ran.values()):
        soundness.require_everything(new_sandbox())
    elif any(verdict.status == "fail" for verdict in verdicts.values()):
        soundness.require_compiler(job.cells, new_sandbox())
    return Outcome(verdicts=verdicts, outputs={name: cell.outputs for name, cell in ran.items()}, notes=tuple(notes))


def _judge(
    job: Job, lab: Lab, card: Card | None, sandbox: Sandbox
) -> tuple[dict[str, Verdict], dict[str, Ran], list[str]]:
    own_card = card if lab.notebook_needs_gpu else None
    session = Session(sandbox, job.limits, own_card)
    verdicts: dict[str, Verdict] = {}
    ran: dict[str, Ran] = {}
    tainted: list[Cell] = []
    with (
        holding(own_card) if own_card else nullcontext(),
        Judge(lab, seed=job.seed, launcher=sandbox, card=card) as judge,
    ):
        for cell in job.cells:
            if cell.check:
                exercise, names = cell.check
                verdicts[cell.id] = judge.verdict(exercise, [Variable(session, name) for name in names])
                continue
            ran[cell.id] = session.run(cell)
            if verdicts and job.seed is not None and cell in session.survivors[-1:]:
                tainted.append(cell)
        session.close()
        ran |= _untainted(session, tainted, ran)
    return verdicts, ran, session.notes


def _untainted(session: Session, tainted: list[Cell], ran: dict[str, Ran]) -> dict[str, Ran]:
    """An answer could keep what it saw of hidden cases for a later cell to show, so such output is never kept.

    An error's message is worth a second run, in a process that the judge does not talk to.
    """
    clean = {
        cell.id: Ran([notice(WITHHELD)] if ran[cell.id].outputs else [], ran[cell.id].blames_machine)
        for cell in tainted
    }
    failed = [cell for cell in tainted if outputs.errors(ran[cell.id].outputs)]
    if failed:
        clean |= {name: again for name, again in session.again(until=failed[-1]).items() if name in clean}
    return clean
