import shutil

import pytest

from course.classroom import LAB, SOLUTIONS
from warpbook.course.demo import demo_course


@pytest.mark.parametrize("name", [f"{LAB}.md", "wrong.toml", "scratch.ipynb", ".notes", "hidden.py.bak"])
def test_another_demo_keeps_any_file_that_was_edited_or_added(tmp_path, name):
    path = demo_course(tmp_path, (LAB,), SOLUTIONS).solutions / LAB / name
    path.write_text("mine")
    demo_course(tmp_path, (LAB,), SOLUTIONS)
    assert path.read_text() == "mine"


def test_another_demo_renews_a_lab_that_was_left_alone(tmp_path):
    solutions = shutil.copytree(SOLUTIONS, tmp_path / "solutions")
    own = demo_course(tmp_path / "demo", (LAB,), solutions).solutions / LAB
    (own / "__pycache__").mkdir()
    (own / "__pycache__/exercises.pyc").write_text("made by Python")
    (solutions / LAB / f"{LAB}.md").write_text("newer")
    demo_course(tmp_path / "demo", (LAB,), solutions)
    assert (own / f"{LAB}.md").read_text() == "newer"
