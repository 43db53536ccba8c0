"""`gpu_points = false`: a course that has no GPU to grade on."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from course import classroom
from course.classroom import LAB, NOTEBOOK, mark, right, rows, submit
from course.term import command, settle
from warpbook.bundled import SOLUTIONS
from warpbook.course.master import read_master
from warpbook.course.nbgrader_steps import _edited_sources
from warpbook.course.release.no_gpu import drop_gpu_points
from warpbook.course.release.publish import release
from warpbook.labformat.cells import points, role
from warpbook.labformat.lab_files import lab_names

STUDENT = "sample-right"


def grade_of(course):
    row = rows(course)[STUDENT]
    return row.status, row.score, row.max_score, row.pending_points


def test_a_graded_lab_becomes_final_with_its_marks_and_can_go_back(graded, capsys):
    mark(graded, STUDENT, "why", 1.5)
    mark(graded, STUDENT, "style", 1)
    assert "set gpu_points = false" in command(graded, capsys, "grade", LAB).out
    assert grade_of(graded) == ("pending", 12.5, 16, 3)

    course = settle(graded, "gpu_points = false")
    assert release(course, LAB).changes[0].startswith("check-negate-gpu has no points now")
    assert "GPU" not in command(course, capsys, "grade", LAB).out
    assert grade_of(course) == ("graded", 12.5, 13, 0)
    assert "12.5 / 13" in course.feedback(STUDENT, LAB).read_text()

    course = settle(course)
    release(course, LAB)
    classroom.grade(course)
    assert grade_of(course) == ("pending", 12.5, 16, 3)


def test_a_manual_score_goes_and_returns_with_its_points(graded):
    for cell, score in {"why": 2, "style": 1, "check-negate-gpu": 2.5}.items():
        mark(graded, STUDENT, cell, score)
    for setting, expected in (("false", ("graded", 13, 13, 0)), ("true", ("review", 15.5, 16, 0))) * 2:
        course = settle(graded, f"gpu_points = {setting}")
        release(course, LAB)
        classroom.grade(course)
        assert grade_of(course) == expected


@pytest.mark.parametrize(("setting", "says"), [("true", "Its points are pending"), ("false", "It is optional")])
def test_a_check_says_whether_points_wait(course, setting, says):
    folder = release(settle(course, f"gpu_points = {setting}"), LAB).folder
    script = f"import warpbook; warpbook.use({LAB!r}); warpbook.check('negate-gpu', lambda x: -x)"
    assert says in subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True).stdout


def test_students_are_told_and_nothing_waits_for_the_ranking(course):
    classroom.edit_source(course, '"grade_id": "style"', '"grade_id": "ranking"')
    checkpoint = f'[labs.{LAB}.checkpoints.first]\ndue = "2026-03-01 12:00 UTC"\ncells = ["ranking"]'
    course = settle(course, "gpu_points = false", checkpoint)
    texts = [cell.source for cell in nbformat.read(release(course, LAB).folder / NOTEBOOK, 4).cells]
    assert "the lab has 12 points" in texts[2] and texts[2].endswith("have no points: `negate-gpu`.")
    assert "The ranking has no points in this course." in texts and _edited_sources(course, LAB) == []
    submit(course, STUDENT, right())  # of the release before
    classroom.grade(course)
    mark(course, STUDENT, "why", 2)
    assert grade_of(course) == ("graded", 12, 12, 0)


@pytest.mark.parametrize(("built", "now"), [("true", "false"), ("false", "true")])
def test_a_change_of_the_setting_is_no_edit_of_the_source(course, built, now):
    release(settle(course, f"gpu_points = {built}"), LAB)
    assert _edited_sources(settle(course, f"gpu_points = {now}"), LAB) == []


def test_an_edit_of_the_rankings_scheme_is_one(course):
    classroom.edit_source(course, '"grade_id": "style"', '"grade_id": "ranking"')
    release(course, LAB)
    notebook = nbformat.read(path := course.root / "source" / LAB / NOTEBOOK, 4)
    task = classroom.cell(notebook, "ranking")
    task.source = task.source.replace("BEGIN MARK SCHEME ===", "BEGIN MARK SCHEME ===\nBe kind.")
    nbformat.write(notebook, path)
    assert "Be kind." in path.read_text() and _edited_sources(course, LAB) == [NOTEBOOK]


@pytest.mark.parametrize("name", lab_names(SOLUTIONS))
def test_each_lab_loses_the_points_that_the_readme_gives_and_no_code(name):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    on_a_gpu = int(re.search(rf"\(labs/{name}\) \|.*\| (\d+)[^|]*\|$", readme, re.MULTILINE)[1])
    before, after = read_master(SOLUTIONS / name), read_master(SOLUTIONS / name)
    drop_gpu_points(after)
    assert sum(points(cell) or 0 for cell in after.cells) == 100 - on_a_gpu
    assert (after == before) == (on_a_gpu == 0)
    code = [[(c.source, role(c)) for c in each.cells if c.cell_type == "code"] for each in (before, after)]
    assert code[0] == code[1]
