"""What holds for every lab under solutions/."""

import copy
import functools
import importlib.util
import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from labs.references import need_drivers
from sharing import compiling_once
from warpbook.course import samples
from warpbook.course.release import build
from warpbook.course.release.validation import Validator
from warpbook.judge import BestOf
from warpbook.judge.display import as_text
from warpbook.judge.lab import load_lab
from warpbook.labformat.cells import role

ROOT = Path(__file__).parents[2]
LABS = sorted(path.parent.name for path in ROOT.glob("solutions/*/exercises.py"))
SEED = b"the tests' seed"
REGION = re.compile(r"BEGIN (?:SOLUTION|MARK SCHEME)[^\n]*\n(.*?)\n[^\n]*END (?:SOLUTION|MARK SCHEME)", re.DOTALL)
# What conftest.py does about garbage, for a kernel. It leaves no name behind that a lesson might have forgotten.
RARE_COLLECTION = (
    "--IPKernelApp.exec_lines=import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze); del atexit, gc"
)

every_lab = pytest.mark.parametrize("lab", LABS)
# Tests that share a run have to be in one process, and the first of the three takes the time of all.
sharing_a_run = pytest.mark.parametrize(
    "lab", [pytest.param(lab, marks=(pytest.mark.xdist_group(lab), pytest.mark.timeout(3 * 600))) for lab in LABS]
)


@functools.cache
def built(lab):
    return build.build(ROOT / "solutions" / lab)


def solved(lab):
    return samples.solved(built(lab).master, built(lab).blank)


@functools.cache
def validated(lab, device):
    """One run of `warpbook validate`'s code, for all the tests of a lab on a device."""
    need_drivers(lab)
    folder = ROOT / "solutions" / lab
    wrong = samples.wrong_answers(folder) if device == "emulator" else ()
    with compiling_once() if device == "emulator" else nullcontext():
        report = Validator(folder, built(lab), SEED).run(wrong)
    assert report.reference, report.faults or report.unchecked
    return report


def executed(lab, notebook, folder):
    """Run in a real kernel, beside the files that a student has."""
    need_drivers(lab)
    here = shutil.copytree(ROOT / "labs" / lab, folder / lab)
    notebook = nbformat.from_dict(copy.deepcopy(notebook))
    resources = {"metadata": {"path": here}}
    NotebookClient(notebook, allow_errors=True, resources=resources, extra_arguments=[RARE_COLLECTION]).execute()
    return notebook.cells


def errors(cell):
    return [f"{cell.id}: {o.ename}: {o.evalue}" for o in cell.get("outputs", []) if o.output_type == "error"]


def assert_the_reference_earns_everything(lab, device):
    report = validated(lab, device)
    verdicts = report.reference
    # Halide has no build for some Pythons, and lab 12's other exercises are judged without it.
    lacking = {"fast_block"} if lab == "12-mobilenet" and not importlib.util.find_spec("halide") else set()
    assert set(verdicts) == set(load_lab(ROOT / "solutions" / lab).exercises) - lacking
    assert all("Halide" in report.unchecked[name] for name in lacking)
    for name, verdict in verdicts.items():
        pending = name.endswith("-gpu") and device == "emulator"
        assert (verdict.status, verdict.credit) == (("needs-gpu", 0) if pending else ("pass", 1)), as_text(verdict)
        print(as_text(verdict))
    assert any(verdict.status == "pass" for verdict in verdicts.values())
    assert report.faults == ()


@sharing_a_run
def test_the_reference_earns_every_automatic_point(lab):
    assert_the_reference_earns_everything(lab, "emulator")


@pytest.mark.gpu
@every_lab
def test_the_reference_earns_every_automatic_point_on_a_gpu(lab):
    assert_the_reference_earns_everything(lab, "gpu")


@pytest.mark.parametrize("lab", ["01-cpu-inference", "03-gpu-kernels", "13-host-code", "04-gpu-memory"])
def test_the_first_labs_need_no_gpu(lab):
    assert not any(exercise.needs_gpu for exercise in load_lab(ROOT / "solutions" / lab).exercises.values())


@sharing_a_run
def test_a_blank_notebook_earns_nothing(lab):
    credits = {name: verdict.credit for name, verdict in validated(lab, "emulator").blank.items()}
    assert credits and credits == dict.fromkeys(load_lab(ROOT / "solutions" / lab).exercises, 0)


@every_lab
def test_a_blank_notebook_fails_at_its_checks_alone(lab, tmp_path):
    cells = executed(lab, built(lab).blank, tmp_path)
    raised = [error for cell in cells for error in errors(cell)]
    assert raised and [error for error in raised if not re.match(r"check-\S+: CheckFailed", error)] == []


@every_lab
def test_a_solved_notebook_runs_whole(lab, device, tmp_path):
    cells = executed(lab, solved(lab), tmp_path)
    for output in (output for cell in cells for output in cell.get("outputs", [])):
        print(output.get("text") or output.get("data", {}).get("text/plain") or "\n".join(output.get("traceback", [])))
    assert [error for cell in cells for error in errors(cell)] == []
    assert all(cell.outputs for cell in cells if role(cell) == "check")


@sharing_a_run
def test_wrong_answers_fail(lab):
    folder = ROOT / "solutions" / lab
    loaded, wrong_answers = load_lab(folder), samples.wrong_answers(folder)
    judged = {name for name, each in loaded.exercises.items() if not each.needs_gpu and not isinstance(each, BestOf)}
    assert judged <= {wrong.exercise for wrong in wrong_answers}

    report = validated(lab, "emulator")
    assert report.wrong_faults == ()
    assert tuple(wrong for wrong, _ in report.wrong) == wrong_answers
    for wrong, verdict in report.wrong:
        assert verdict.status == "fail" and wrong.says in as_text(verdict), f"{wrong.why}: {as_text(verdict)}"


@every_lab
def test_the_release_holds_no_solution_or_hidden_case(lab):
    master, blank, files = built(lab).master, built(lab).blank, built(lab).student_files
    assert not [name for name in files if "hidden" in name or name.endswith((".toml", ".md"))]
    released = {cell.id: cell.source for cell in blank.cells}
    everything = " ".join([*released.values(), *(data.decode(errors="replace") for data in files.values())])
    assert not re.search(r"BEGIN SOLUTION|MARK SCHEME|HIDDEN = ", everything)
    regions = [(cell.id, region) for cell in master.cells for region in REGION.findall(cell.source)]
    assert regions
    for cell, region in regions:
        solution = "".join(line for line in region.splitlines(keepends=True) if "STUB:" not in line).strip()
        assert solution not in released.get(cell, ""), cell
        assert solution.count("\n") < 3 or " ".join(solution.split()) not in " ".join(everything.split()), cell


@every_lab
def test_the_students_copy_is_up_to_date(lab, tmp_path):
    copied = shutil.copytree(ROOT / "labs" / lab, tmp_path / lab)
    assert build.write_lab(ROOT / "solutions" / lab, copied) == [], "run `make labs`"


@every_lab
def test_figures_exist_and_have_alternative_text(lab):
    for cell in built(lab).blank.cells:
        for text, file in re.findall(r"!\[(.*?)\]\((\S+?)\)", cell.source, re.DOTALL):
            assert len(text) > 20 and file in built(lab).student_files, file


def test_labs_holds_nothing_else():
    assert sorted(path.name for path in (ROOT / "labs").iterdir() if path.is_dir() and path.name[0] != ".") == LABS
