"""Grade a lab's reference, its blank and its wrong answers as a submission is graded, to find what is broken."""

import textwrap
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from warpbook import __version__, bundled
from warpbook.compiler import cache, nvrtc, toolchain
from warpbook.compiler.cards import FOLDER, SUFFIX
from warpbook.course import samples
from warpbook.course.layout import Course
from warpbook.course.release.build import Workbook, build
from warpbook.course.samples import Wrong
from warpbook.course.setup.journal import require_finished
from warpbook.cuda.driver import cards
from warpbook.errors import Error, MachineError, UsageError
from warpbook.files import write_whole
from warpbook.jobs.job import Cell, Job, Limits, Outcome
from warpbook.jobs.notebook import outputs
from warpbook.jobs.run import run_job
from warpbook.jobs.submission import cells_to_run
from warpbook.judge.display import as_text
from warpbook.judge.exercises import Exercise
from warpbook.judge.kinds.accuracy import AccuracyExercise
from warpbook.judge.kinds.function import FunctionExercise, require_installed
from warpbook.judge.kinds.kernel import KernelExercise
from warpbook.judge.lab import FaultyCase, Lab, load_lab
from warpbook.judge.verdict import Verdict
from warpbook.labformat.cells import Notebook, digest, points, role
from warpbook.labformat.code import is_cpp
from warpbook.labformat.lab_files import source_fingerprint
from warpbook.model import Model
from warpbook.process.sandbox import probe

_BUGS = ("NameError", "SyntaxError", "IndentationError")  # no missing library explains these in a probe


class BrokenLab(Error):
    """A lab that would give wrong grades."""

    def __init__(self, lab: str, faults: Sequence[str]) -> None:
        listed = (textwrap.indent(fault, "  ") for fault in faults)
        super().__init__("\n".join([f"{lab} is broken. Fix it in solutions/{lab}.", *listed]))
        self.faults = tuple(faults)


@dataclass(frozen=True)
class Validation:
    faults: tuple[str, ...] = ()  # in the reference, the blank or the cases
    wrong_faults: tuple[str, ...] = ()  # the entries of wrong.toml that do not fail as they say
    unchecked: Mapping[str, str] = field(default_factory=dict)  # why this machine could not, by exercise
    reference: Mapping[str, Verdict] = field(default_factory=dict)  # by exercise
    blank: Mapping[str, Verdict] = field(default_factory=dict)
    wrong: tuple[tuple[Wrong, Verdict], ...] = ()  # the entries that were judged
    within_limits: bool = True  # False if wrong answers took so long that the reference's own time is unknown


class _Pass(Model):
    """A file in the cache, under validated/: a lab passed, on a machine with these abilities."""

    version: Literal[1] = 1
    abilities: frozenset[str]
    unchecked: dict[str, str]


def build_lab(course: Course, lab: str) -> Workbook:
    """Build a course's lab. A case whose stored outputs cannot be computed is a BrokenLab."""
    require_finished(course.solutions / lab)
    try:
        earlier, settings = course.root / "release" / lab, course.settings
        return build(course.solutions / lab, earlier, settings.address, course.root / FOLDER, settings.gpu_points)
    except FaultyCase as error:
        raise BrokenLab(lab, [str(error)]) from error


def validate(course: Course, lab: str) -> Validation:
    """Check a lab in full, wrong.toml included. If it passes, its next release skips the check."""
    workbook, folder = build_lab(course, lab), course.solutions / lab
    wrong = samples.wrong_answers(folder)
    validator = Validator(folder, workbook, course.seed(), course.settings.limits, (str(course.root),))
    return _run_and_remember(validator, wrong)


def require_valid(course: Course, workbook: Workbook) -> Mapping[str, str]:
    """Raise BrokenLab unless the reference earns everything and the blank nothing. Returns what went unchecked.

    A lab that is as shipped is not run, nor one that passed as it is where at least as much could be checked.
    """
    folder = course.solutions / workbook.name
    if _is_as_shipped(folder, workbook):
        return {}
    validator = Validator(folder, workbook, course.seed(), course.settings.limits, (str(course.root),))
    for path in sorted(validator.passes.glob("*.json")):
        try:
            earlier = _Pass.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            continue  # the lab is checked again
        if validator.abilities <= earlier.abilities:
            return earlier.unchecked
    report = _run_and_remember(validator, ())
    if report.faults:
        raise BrokenLab(workbook.name, report.faults)
    return report.unchecked


def unchecked_lines(unchecked: Mapping[str, str]) -> list[str]:
    """One sentence for each reason why exercises went unchecked."""
    names: dict[str, list[str]] = {}
    for name, reason in unchecked.items():
        names.setdefault(reason, []).append(name)
    return [f"Not checked on this machine: {', '.join(listed)}. {reason}" for reason, listed in names.items()]


class Validator:
    """Runs one lab on this machine. A fault of the machine raises MachineError, and is never the lab's."""

    def __init__(
        self, folder: Path, workbook: Workbook, seed: bytes, limits: Limits | None = None, private: tuple[str, ...] = ()
    ) -> None:
        self._workbook, self._seed, self._limits, self._private = workbook, seed, limits or Limits(), private
        self.lab = load_lab(folder)
        self._solved = samples.solved(workbook.master, workbook.blank)
        conditions = digest(seed, self._limits.model_dump_json(), __version__)
        self.passes = cache.place("validated", (_content(workbook), conditions))  # the folder of earlier passes
        self._lacking = self._find_lacking()  # why this machine cannot judge an exercise, by name

    @property
    def abilities(self) -> frozenset[str]:
        """What decides how much of the lab this machine checks."""
        able = {f"exercise {name}" for name in self.lab.exercises if name not in self._lacking}
        exercises = self.lab.exercises.values()
        kernels = any(isinstance(each, KernelExercise) for each in exercises)
        if kernels and not nvrtc.unavailable():
            able.add("NVRTC")
        if kernels or any(each.needs_gpu for each in exercises):
            able |= {f"GPU {card.properties.compute_capability}" for card in cards()[:1]}
        return frozenset(able)

    def run(self, wrong: Sequence[Wrong] = ()) -> Validation:
        if faults := tuple(self.lab.case_faults(self._seed)):
            return Validation(faults)
        if self._lacking and len(self._lacking) == len(self.lab.exercises):
            return Validation(unchecked=self._lacking)
        try:
            return self._judge(wrong)
        except BrokenLab as broken:
            return Validation(broken.faults)

    def _judge(self, entries: Sequence[Wrong]) -> Validation:
        cells = self._cells(self._solved)
        tries, unfit = self._tries(entries)
        # The wrong answers follow the reference in its job, which has compiled the cells that they leave alone.
        seconds = min(self._limits.submission_seconds * (1 + len(tries)), 86_400)
        limits = self._limits.model_copy(update={"submission_seconds": seconds})
        began = time.monotonic()
        outcome = self._run([*cells, *(cell for _, tried in tries for cell in tried)], limits, self._seed)
        within_limits = not tries or time.monotonic() - began <= self._limits.submission_seconds
        reference = _verdicts(outcome, cells)
        blank_cells = self._cells(self._workbook.blank)
        blank = _verdicts(self._run(blank_cells, self._limits, self._seed), blank_cells)

        unchecked = self._unchecked(reference)
        faults = [
            f"With the reference answer, {as_text(verdict)}"
            for name, verdict in reference.items()
            if name not in unchecked and (verdict.status, verdict.credit) != ("pass", 1)
        ]
        if faults:
            faults += [*_raised(outcome, cells).values(), *outcome.notes]
        for name, exercise in self.lab.exercises.items():
            # One that waits for a GPU counts too, or it would fail the whole class there.
            if isinstance(exercise, AccuracyExercise) and name in reference and reference[name].status != "pass":
                faults += exercise.layouts(self.lab)[1]
        worth = _points(self._workbook.blank)
        faults += [
            f"A blank notebook earns {verdict.credit * worth[name]:g} of the {worth[name]:g} points of {name}. "
            "Put the answer inside a solution region, or add a case that the stub fails."
            for name, verdict in blank.items()
            if verdict.credit and worth[name]
        ]
        judged = [(wrong, tried) for wrong, tried in tries if wrong.exercise not in unchecked]
        expected = {f"{at}:{name}" for at in range(len(entries)) for name in _raised(outcome, cells)}
        unfit += [fault for wrong, tried in judged if (fault := _wrong_fault(wrong, tried, outcome, expected))]
        verdicts = tuple((wrong, outcome.verdicts[tried[-1].id]) for wrong, tried in judged)
        return Validation(tuple(faults), tuple(unfit), unchecked, reference, blank, verdicts, within_limits)

    def _tries(self, entries: Sequence[Wrong]) -> tuple[list[tuple[Wrong, list[Cell]]], list[str]]:
        """For each wrong answer, the cells from the top to its check; and the faults of entries that cannot be run."""
        tries, faults = [], []
        for at, wrong in enumerate(entries):
            try:
                exercise = self.lab.exercise(wrong.exercise)
            except UsageError as error:
                faults.append(f"wrong.toml, {wrong.why!r}: {error}")
                continue
            try:
                cells = self._cells(wrong.applied(self._solved))
            except UsageError as error:
                faults.append(str(error))
                continue
            checks = {cell.check[0]: place for place, cell in enumerate(cells) if cell.check}
            if exercise.name in checks:
                judged = {exercise.name, *exercise.parts}
                kept = [
                    cell for cell in cells[: checks[exercise.name] + 1] if not cell.check or cell.check[0] in judged
                ]
                tries.append((wrong, [cell.model_copy(update={"id": f"{at}:{cell.id}"}) for cell in kept]))
        return tries, faults

    def _unchecked(self, reference: Mapping[str, Verdict]) -> dict[str, str]:
        unchecked: dict[str, str] = {}
        for name, exercise in self.lab.exercises.items():
            if name in self._lacking:
                unchecked[name] = self._lacking[name]
            elif reference[name].status == "needs-gpu":
                unchecked[name] = reference[name].summary if cards() else "That needs a GPU."
            elif reference[name].status == "fail":
                for part in set(exercise.parts) & unchecked.keys():  # those might have made up the count
                    unchecked[name] = unchecked[part]
        return unchecked

    def _find_lacking(self) -> dict[str, str]:
        exercises = self.lab.exercises.values()
        native = any(each.needs.compiler for each in exercises)
        if native or any(is_cpp(cell["source"]) for cell in self._solved["cells"]):
            try:
                toolchain.find_compiler()
            except MachineError as missing:
                return dict.fromkeys(self.lab.exercises, str(missing))
        lacking, needs = {}, {}
        for exercise in (each for each in exercises if not each.needs_gpu or cards()):
            try:
                needs[exercise.name] = _probes(exercise)
            except MachineError as missing:
                lacking[exercise.name] = str(missing)
        sources = dict.fromkeys(source for listed in needs.values() for source in listed)
        probes = {source: Cell(id=f"probe-{at}", source=source) for at, source in enumerate(sources)}
        shown = self._run(list(probes.values()), self._limits, None).outputs if probes else {}
        for name, listed in needs.items():
            for error in (error for source in listed for error in outputs.errors(shown[probes[source].id])):
                if error["ename"] in _BUGS:
                    raise BrokenLab(self.lab.name, [f"The probe of {name} raises {error['ename']}: {error['evalue']}"])
                lacking[name] = f"A library that it needs does not work: {error['evalue']}"
        return lacking

    def _cells(self, notebook: Notebook) -> list[Cell]:
        cells = cells_to_run(notebook)
        return [cell for cell in cells if not cell.check or cell.check[0] not in self._lacking]

    def _run(self, cells: Sequence[Cell], limits: Limits, seed: bytes | None) -> Outcome:
        job = Job(
            lab=self.lab.name,
            lab_files=self._workbook.grading_files,
            given=self._workbook.given,
            cells=tuple(cells),
            seed=seed,
            limits=limits,
            sandbox=probe().kind is not None,  # the code is the instructor's own, so it may do without
            private=self._private,
        )
        with _blaming(self.lab):
            return run_job(job)


@contextmanager
def _blaming(lab: Lab) -> Iterator[None]:
    """Turn what the lab's own code raises in the judge, as a `require` may, into a BrokenLab."""
    try:
        yield
    except MachineError as error:
        raise MachineError(f"{lab.name} could not be checked, through a fault of this machine. {error}") from error
    except UsageError as error:
        raise BrokenLab(lab.name, [str(error)]) from error
    except Exception as error:
        frames = [(Path(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        own = [f"{path.name}, line {line}" for path, line in frames if path.parent.name == lab.name]
        if not own:
            raise
        raise BrokenLab(lab.name, [f"{own[-1]}: {type(error).__name__}: {error}"]) from error


def _probes(exercise: Exercise) -> list[str]:
    """The sources of cells that raise where the exercise's libraries do not work. A missing one is a MachineError."""
    if isinstance(exercise, AccuracyExercise):
        return [source for layer in exercise.layers.values() for source in _probes(layer)]
    if isinstance(exercise, FunctionExercise):
        require_installed(exercise)
    return exercise.needs.test_cells


def _verdicts(outcome: Outcome, cells: Sequence[Cell]) -> dict[str, Verdict]:
    return {cell.check[0]: outcome.verdicts[cell.id] for cell in cells if cell.check}


def _raised(outcome: Outcome, cells: Sequence[Cell]) -> dict[str, str]:
    """A sentence for each of the cells that raised, by id."""
    return {
        cell.id: f"The cell {cell.id.rpartition(':')[2]} raises {error['ename']}: {error['evalue']}"
        for cell in cells
        for error in outputs.errors(outcome.outputs.get(cell.id, []))
    }


def _wrong_fault(wrong: Wrong, cells: Sequence[Cell], outcome: Outcome, expected: set[str]) -> str:
    """How an entry differs from what it says, if it does. `expected` has the cells that raise in the reference too."""
    entry, verdict = f"wrong.toml, {wrong.why!r}", outcome.verdicts[cells[-1].id]
    if raised := [text for name, text in _raised(outcome, cells).items() if name not in expected]:
        return f"{entry}: its cells must run, so that the check judges the mistake. {raised[0]}"
    if verdict.status != "fail":
        return f"{entry}: {wrong.exercise} does not fail it. Add a case that does."
    if wrong.says not in as_text(verdict):
        return f"{entry}: it fails without saying {wrong.says!r}. The verdict is {as_text(verdict)}"
    return ""


def _points(notebook: Notebook) -> dict[str, float]:
    checks = (cell for cell in notebook["cells"] if role(cell) == "check")
    return {cell["id"].removeprefix("check-"): points(cell) or 0.0 for cell in checks}


def _content(workbook: Workbook) -> str:
    """A fingerprint of all that validation runs. Prose, figures, cards and the number of points are no part of it."""
    notebooks = (samples.solved(workbook.master, workbook.blank), workbook.blank)
    cells = [cell.source for notebook in notebooks for cell in cells_to_run(notebook)]
    names = sorted(name for name in workbook.grading_files if not name.lower().endswith((".svg", SUFFIX)))
    files = (part for name in names for part in (name, str(name in workbook.given), workbook.grading_files[name]))
    scored = [name for name, worth in _points(workbook.blank).items() if worth]
    return digest(workbook.name, repr(scored), *cells, *files)


def _is_as_shipped(folder: Path, workbook: Workbook) -> bool:
    shipped = bundled.SOLUTIONS / workbook.name
    if not (shipped / "exercises.py").is_file():
        return False
    return source_fingerprint(folder) == source_fingerprint(shipped) or _content(workbook) == _content(build(shipped))


def _run_and_remember(validator: Validator, wrong: Sequence[Wrong]) -> Validation:
    report, folder = validator.run(wrong), validator.passes
    if report.faults:
        for path in folder.glob("*.json"):  # it passed once, by chance or on a machine that saw less
            path.unlink(missing_ok=True)
    elif report.within_limits:
        record = _Pass(abilities=validator.abilities, unchecked=dict(report.unchecked))
        with suppress(MachineError):  # with no record, the lab is only checked again
            write_whole(folder / f"{digest(*sorted(record.abilities))}.json", record.model_dump_json().encode())
    return report
