"""nbgrader's commands and formgrader work in a course, and a hostile notebook reaches neither as script."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from html.parser import HTMLParser
from pathlib import Path

import pytest
from nbgrader.api import Gradebook
from nbgrader.utils import determine_grade

from course import classroom
from course.classroom import LAB, NOTEBOOK, PIXEL, WRONG_DOUBLE, blank, cell, code, markdown, right, stripped
from warpbook.course.policy.owners import submitters_of

SCRIPT = "<script>evil()</script><img src=x onerror=evil()>"
NAME = "<img src=x onerror=evil()>"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" onload="evil()"><script>evil()</script></svg>'


def hostile():
    prose = (
        "Use a vector<float> if i<n and m>0.\n\n"
        f"{SCRIPT}\n\n[a](javascript:evil()) [b](evil.html) ![c](https://example.invalid/evil.png) ![d](plot.png)\n\n"
        f"![e](attachment:pasted.png)\n\n$${SCRIPT}$$\n\n<style>evil {{}}</style><iframe src=evil.html></iframe>\n\n"
        f'<pre>\n\n[f](javascript:evil())\n\n</pre><a title="\n\n{NAME}" style="evil" id="evil">g</a>'
    )
    shows = f"from IPython.display import *\ndisplay(HTML({SCRIPT!r}), Javascript('evil()'), Markdown({SCRIPT!r}))"
    notebook = right(why=prose, double=f"{shows}\nprint({SCRIPT!r})\ndef double(x):\n    raise ValueError({SCRIPT!r})")
    cell(notebook, "why")["attachments"] = {"pasted.png": {"image/png": PIXEL}}
    bundles = [{"image/png": PIXEL}, {"image/png": f'"{NAME}'}, {"image/svg+xml": SVG}, {"text/latex": SCRIPT}]
    outputs = [{"output_type": "display_data", "data": data, "metadata": {"width": f'"{NAME}'}} for data in bundles]
    notebook["cells"] += [
        code("plot()", metadata={"tags": ["demo", NAME]}, outputs=outputs, id=NAME),
        markdown(SCRIPT) | {"cell_type": "raw"},
    ]
    return notebook


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.active, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.active += [value for name, value in attributes if "evil" in (value or "") and name != "data-link"]

    def handle_data(self, data):
        if self.cdata_elem in ("script", "style"):
            self.active += re.findall("evil.*", data)
        else:
            self.text += data

    def images(self):
        return [attributes["src"] for tag, attributes in self.tags if tag == "img" and "src" in attributes]


def not_activated():
    folders = [folder for folder in os.environ["PATH"].split(os.pathsep) if Path(folder) != Path(sys.executable).parent]
    return os.environ | {"PATH": os.pathsep.join(folders)}


def nbgrader(course, *commands):
    """Several of its commands in one process, since it takes seconds to start."""
    script = (
        "import json, sys, warpbook.course\nfrom nbgrader.apps import NbGraderApp\n"
        "for command in json.loads(sys.argv[1]):\n"
        "    app = NbGraderApp.instance(); app.initialize(command); app.subapp.start(); app.reset()"
    )
    command = [sys.executable, "-c", script, json.dumps(commands)]
    done = subprocess.run(command, cwd=course.root, env=not_activated(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def courses(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    ours = classroom.copied(released, folder / "ours")
    classroom.submit(ours, "sample-blank", blank())
    classroom.submit(ours, "sample-bug", stripped(right(double=WRONG_DOUBLE)), {"timestamp.txt": b"2026-03-01 12:00"})
    classroom.submit(ours, NAME, hostile(), {"plot.png": b"a picture"})
    stock = classroom.copied(ours, folder / "stock")
    classroom.grade(ours)
    nbgrader(stock, ["generate_assignment", LAB, "--force"], ["autograde", LAB], ["generate_feedback", LAB])
    return ours, stock


def test_stock_commands_give_the_same_release_scores_and_feedback(courses):
    ours, stock = courses
    assert classroom.files_under(stock.root / "release" / LAB) == classroom.files_under(ours.root / "release" / LAB)
    assert [row.score for row in classroom.rows(stock).values()] == [6, 0, 6]
    for student in submitters_of(ours, LAB):
        assert classroom.standing(stock, student) == classroom.standing(ours, student)
        assert stock.feedback(student, LAB).read_text() == ours.feedback(student, LAB).read_text()
    assert set(classroom.grade(stock).values()) == {"unchanged"}


def test_what_a_deleted_lab_left_in_source_does_not_become_an_ordinary_assignment(course):
    for folder in (course.solutions / LAB, course.root / "release"):
        shutil.rmtree(folder)
    course.gradebook.unlink()  # as in a new term
    with pytest.raises(AssertionError, match=f"solutions/{LAB}, which is gone. Put that back, or delete source/{LAB}"):
        nbgrader(course, ["generate_assignment", LAB])
    assert not (course.root / "release").exists()


def test_nbgrader_would_read_the_same_scores_from_the_notebook(courses):
    import nbformat

    notebook = nbformat.read(courses[0].autograded("sample-bug", LAB), 4)
    found = [determine_grade(cell(notebook, name))[0] for name in ("check-double", "check-negate", "why")]
    assert found == [0, 6, None]


def test_feedback_runs_nothing_and_fetches_nothing(courses):
    page = Page(courses[0].feedback(NAME, LAB).read_text())
    assert page.active == []
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe", "svg", "object"}
    assert NAME in page.text and SCRIPT in page.text
    assert "As submitted" in page.text
    assert "math" in {tag for tag, _ in page.tags} and "$$" not in page.text  # its tags became signs
    assert "a vector<float> if i<n and m>0" in page.text
    kinds = [source.partition(";")[0] for source in page.images()]
    assert kinds == [f"data:image/{kind}" for kind in ("svg+xml", "png", "png", "png", "svg+xml")]
    assert "secret" not in page.text


def test_formgrader_shows_the_verdicts_and_figures_and_takes_a_mark(courses, tmp_path):
    course = classroom.copied(courses[0], tmp_path / "course")
    with Gradebook(f"sqlite:///{course.gradebook}") as gradebook:
        notebook, grade = (
            gradebook.find_submission_notebook(LAB, LAB, NAME).id,
            gradebook.find_grade("why", LAB, LAB, NAME).id,
        )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(path, **more):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/{path}", headers={"Authorization": "token t"}, **more
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()

    command = [sys.executable, "-m", "warpbook", "lab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += [f"--port={port}", "--port-retries=0", "--IdentityProvider.token=t"]
    homes = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "RUNTIME", "DATA")}
    with subprocess.Popen(command, cwd=course.root, env=not_activated() | homes) as server:
        try:
            while server.poll() is None and not any((tmp_path / "RUNTIME").glob("jpserver-*.json")):
                time.sleep(0.1)
            while server.poll() is None:
                try:
                    ask("api/status")
                    break
                except OSError:
                    time.sleep(0.1)
            page = Page(ask(f"formgrader/submissions/{notebook}/"))
            ask(f"formgrader/api/grade/{grade}", method="PUT", data=b'{"manual_score": 1.5}')
            grades = json.loads(ask(f"formgrader/api/grades?submission_id={notebook}"))
            assert {each["name"]: each["auto_score"] for each in grades}["check-negate"] == 6
            assert json.loads(ask("formgrader/api/assignments"))[0]["max_score"] == 16
            assert NOTEBOOK in ask(f"api/contents/release/{LAB}")
        finally:
            server.kill()
    assert page.active == []
    assert "negate passes" in page.text and "As submitted" in page.text
    assert len(page.images()) == 5
    assert classroom.scores(course, NAME)["why"] == 1.5
