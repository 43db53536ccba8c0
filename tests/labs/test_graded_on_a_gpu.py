"""The labs that bring PyTorch and a ranking to a GPU, from their release to the gradebook, by nbgrader's command."""

import json
import subprocess
import sys

import pytest

from labs.references import need_drivers
from warpbook.course.export.rows import rows
from warpbook.course.gradebook.connection import opened
from warpbook.course.master import read_master
from warpbook.course.release.publish import release
from warpbook.course.samples import solved
from warpbook.course.setup.create import create_course
from warpbook.files import write_whole
from warpbook.judge.lab import load_lab


@pytest.mark.gpu
@pytest.mark.parametrize("lab", ["14-pytorch", "15-attention"])
def test_the_reference_earns_every_automatic_point_through_nbgrader(lab, tmp_path):
    need_drivers(lab)
    course = create_course(tmp_path / "course")
    notebook = solved(read_master(course.solutions / lab), release(course, lab).edition.blank)
    write_whole(course.submitted("sample-right", lab) / f"{lab}.ipynb", json.dumps(notebook).encode())
    subprocess.run([sys.executable, "-m", "nbgrader", "autograde", lab], cwd=course.root, check=True)

    with opened(course.gradebook) as database:
        (row,) = rows(course, database, lab)
    checks = {name: cell for name, cell in row.exercises.items() if cell.verdict}
    print(row.score, row.accuracy, row.accuracy_images, row.op_time_ms, row.card)
    assert len(checks) == len(load_lab(course.solutions / lab).exercises)
    assert {name: cell.score for name, cell in checks.items()} == {name: c.max_score for name, c in checks.items()}
    assert row.pending_points == 0 and row.score == sum(cell.max_score for cell in checks.values())
