import json
import shutil

import pytest
from bs4 import BeautifulSoup
from nbgrader.api import Gradebook

from course import classroom
from course.classroom import LAB, WRONG_DOUBLE, blank, mark, right, submit
from course.term import DUE, TEAM, command, hand_in, march, settle, worth
from warpbook.course.gradebook.connection import opened, transaction
from warpbook.course.gradebook.releases import load_edition
from warpbook.course.gradebook.scores import save_grade
from warpbook.course.report.page import server_address
from warpbook.judge.verdict import Verdict

MARKUP = '<img src=x onerror="f()">&amp;'


def report(course, capsys, *options):
    said = command(course, capsys, "report", "91", *options).out
    return said, BeautifulSoup((course.root / "report" / f"{LAB}.html").read_text(encoding="utf-8"), "html.parser")


def lines(page, section):
    return [
        " ".join(row.get_text(" ").split()) for row in page.select(f"#{section} tr") if not row.find_parent("thead")
    ]


def test_a_class(course, capsys, prepared):
    course = settle(course, TEAM)
    for student, notebook in {
        "ann": right(),
        "bob": right(double=WRONG_DOUBLE),
        "cat": blank(),
        "dan": b'{"cells": [',
        "sample-a": right(double=WRONG_DOUBLE),
    }.items():
        hand_in(course, student, notebook, march(1))
    classroom.grade(course)
    submit(course, "eve", right())
    for cell, score in {"check-negate-gpu": 3, "why": 1.5, "style": 1}.items():
        mark(course, "ann", cell, score)
    with Gradebook(f"sqlite:///{course.gradebook}") as gradebook:
        gradebook.add_student("fay", first_name=MARKUP, last_name="Müller", email=MARKUP)
        gradebook.find_submission_notebook(LAB, LAB, "bob").flagged = True
        gradebook.db.commit()
        ids = {each.student.id: each.id for each in gradebook.notebook_submissions(LAB, LAB)}

    said, page = report(course, capsys, "--formgrader", "https://hub.example.edu/user/lab/lab/tree/x?token=secret")
    assert "6 submissions, 1 missing, 2 flagged, 5 answers to mark" in said
    assert page.select_one(".total").text == "7 of 8 students submitted"
    assert "median 6, mean 6.7, from 0 to 15.5" in " ".join(page.select_one("#scores p").text.split())
    assert [column.b.text for column in page.select(".column")] == ["1", "", "", "3", "", "", "", "", "", "1"]
    double, negate, on_gpu = lines(page, "exercises")
    assert double.replace(" (feedback)", "") == "double 4 25% 1 of 4 2 Wrong result bob team red 1 Not solved cat"
    assert negate.startswith("negate 6 75% 3 of 4 1 Not solved") and on_gpu == "negate-gpu 3 4 pending: no GPU"
    assert [line[:24] for line in lines(page, "flags")] == [
        "bob It is flagged in for",
        "dan " + classroom.rows(course)["dan"].notes[0][:20],
    ]
    assert lines(page, "by-question") == ["why 1 1.5 / 2 2 bob team red", "style 1 1 / 1 3 bob cat team red"]
    assert lines(page, "by-student") == ["bob why, style", "cat style", "team red why, style"]
    assert lines(page, "missing") == [f"fay {MARKUP} Müller {MARKUP}"]
    assert not page.select("img, script") and "secret" not in str(page)
    for line, row in zip(
        lines(page, "submitted"),
        (row for row in classroom.rows(course).values() if row.status != "missing"),
        strict=True,
    ):
        assert (
            line.startswith(row.student)
            and f"{row.status} {'' if row.score is None else f'{row.score:g}'}".strip() in line
        )

    first = page.select_one("#by-question a")["href"]
    assert first == f"https://hub.example.edu/user/lab/formgrader/submissions/{ids['bob']}/#why"
    files = [link["href"].partition("#") for link in page.select('a[href^="../"]')]
    assert len(files) > 5
    for path, _, cell in files:
        assert f'id="{cell or "top"}"' in (course.root / "report" / path).read_text(encoding="utf-8")

    exported = json.loads(command(course, capsys, "export", "--format", "json").out)["grades"]
    kinds = {row["student"]: row["exercises"]["check-double"]["failure"] for row in exported}
    assert {student: kind for student, kind in kinds.items() if kind} == {
        "bob": "wrong",
        "cat": "unsolved",
        "sample-a": "wrong",
        "sample-b": "wrong",
    }


def test_scores_are_after_late_credit_and_a_changed_answer_is_to_mark_again(course, capsys, prepared):
    course = settle(course, DUE)
    hand_in(course, "ann", worth(10), march(11))
    hand_in(course, "bob", right(), march(1))
    classroom.grade(course)
    mark(course, "bob", "why", 2)
    hand_in(course, "bob", right(why="Something else."), march(2))
    classroom.grade(course)
    _, page = report(course, capsys)
    assert "late: \u22122.5 pending 7.5" in lines(page, "submitted")[0]
    assert lines(page, "by-question")[0] == "why 0 1 bob"


def test_a_check_that_only_fails_or_waits_for_a_gpu_has_no_pass_rate(course, capsys):
    submit(course, "ann", right())
    classroom.grade(course)
    record = classroom.standing(course, "ann").record
    failed = Verdict(exercise="negate-gpu", status="fail", credit=0, summary="Only an answer that passes is timed.")
    record = record.model_copy(update={"verdicts": record.verdicts | {"check-negate-gpu": failed}})
    submit(course, "bob", right())
    with opened(course.gradebook) as database, transaction(database):
        save_grade(database, load_edition(database, LAB), "bob", None, record)
    assert lines(report(course, capsys)[1], "exercises")[2].startswith("negate-gpu 3 1 failed 1 pending: no GPU")


def test_a_withdrawn_submission_is_not_counted(graded, capsys):
    for folder in ("submitted", "history"):
        shutil.rmtree(graded.root / folder, ignore_errors=True)
    said, page = report(graded, capsys)
    assert "0 submissions, 1 missing, 0 flagged, 0 answers" in said and "Nothing is graded yet" in page.text
    assert "withdrawn" in lines(page, "missing")[0]


@pytest.mark.parametrize(
    ("typed", "root"),
    [
        ("http://localhost:8889/", "http://localhost:8889"),
        (" http://127.0.0.1:8888/lab?token=abc", "http://127.0.0.1:8888"),
        (
            "https://me:pw@hub.example.edu/services/formgrader/formgrader/x",
            "https://hub.example.edu/services/formgrader",
        ),
    ],
)
def test_the_address_of_any_page_of_the_server_will_do(typed, root):
    assert server_address(typed) == root


@pytest.mark.parametrize("typed", ["localhost:8888", "javascript:f()", "http://[", ""])
def test_another_address_is_refused(course, capsys, typed):
    assert "--formgrader takes" in command(course, capsys, "report", LAB, "--formgrader", typed, status=2).err
    assert not (course.root / "report").exists()
