"""Make a course for each built-in lab, with a right and a wrong submission: store_lab.py FOLDER one|whole LAB...

It runs on commit fdecb8e, and imports that commit's modules, not today's. Both submissions answer the exercise of the
lab's first wrong answer, whose name it prints. With `whole`, the right one answers every exercise.
"""

import json
import shutil
import sys
from pathlib import Path

from warpbook.course.cells import role
from warpbook.course.creation import create_course
from warpbook.course.workbook import read_master

from warpbook import bundled
from warpbook.course import samples
from warpbook.course.release import release

assert bundled.PACKAGE.parents[1] != Path(__file__).parents[2], "Put the released package on PYTHONPATH."


def store(lab, top, whole):
    source = shutil.copytree(bundled.SOLUTIONS / lab, top / "solutions" / lab)
    course = create_course(top / "course", source.parent)
    blank = release(course, lab).edition.blank
    solved, mistake = samples.solved(read_master(source), blank), samples.wrong_answers(source)[0]

    # Every other answer is left undefined, so that its check fails with nothing to compile.
    ids = [cell["id"] for cell in blank["cells"]]
    end = ids.index(f"check-{mistake.exercise}")
    start = max((at for at in range(min(end, ids.index(mistake.cell))) if ids[at].startswith("check-")), default=0)
    others = [cell["id"] for cell in blank["cells"] if role(cell) == "answer" and cell["id"] not in ids[start:end]]
    one = samples.edited(solved, dict.fromkeys(others, "pass"))
    for student, notebook in (("right", solved if whole else one), ("wrong", mistake.applied(one))):
        course.submitted(student, lab).mkdir(parents=True)
        (course.submitted(student, lab) / f"{lab}.ipynb").write_text(json.dumps(notebook))
    return mistake.exercise


folder, answered, *labs = sys.argv[1:]
print(json.dumps({lab: store(lab, Path(folder, lab), answered == "whole") for lab in labs}))
