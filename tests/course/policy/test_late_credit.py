"""The lab's cells are worth 4 (double), 6 (negate), 3 (on a GPU), 2 (why) and 1 (style). It is due on 10 March."""

import csv
import io
import json
from datetime import datetime, timedelta

import pytest
from nbgrader.api import Gradebook

from course import classroom
from course.classroom import LAB, WRONG_DOUBLE, blank, cell, grade, mark, right, rows, submit
from course.term import CHECKPOINT, DUE, TEAM, command, hand_in, march, settle
from warpbook.course.export.totals import with_totals
from warpbook.course.gradebook.connection import opened, transaction
from warpbook.course.gradebook.releases import load_edition
from warpbook.course.gradebook.scores import set_manual_mark
from warpbook.course.ranking import entries
from warpbook.course.release.publish import release

BY_HAND = {"check-negate-gpu": 3, "why": 2, "style": 1}


@pytest.fixture(scope="module")
def term_once(released, tmp_path_factory):
    course = settle(classroom.copied(released, tmp_path_factory.mktemp("term") / "course"), DUE, TEAM)
    partial = right(double=WRONG_DOUBLE, why=cell(blank(), "why")["source"])
    for student, notebook, time in [
        ("sample-late", right(), march(10, 12, 0, 1)),
        ("sample-better", partial, march(1)),
        ("sample-better", right(), march(12)),
        ("sample-worse", right(why="My first thought."), march(1)),
        ("sample-worse", right(double=WRONG_DOUBLE, why="My second thought."), march(12)),
        ("sample-garbled", right(), march(1)),
        ("sample-garbled", b'{"cells": [', march(12)),
        ("sample-a", partial, march(1)),
        ("sample-b", right(), march(10)),
    ]:
        hand_in(course, student, notebook, time)
    grade(course)
    return course


@pytest.fixture
def term(term_once, tmp_path):
    return classroom.copied(term_once, tmp_path / "course")


def marked(course, *owners):
    with opened(course.gradebook) as database, transaction(database):
        for owner in owners:
            for name, score in BY_HAND.items():
                set_manual_mark(database, LAB, owner, name, score, "")
    return course


def points(course, student):
    return [exercise.score for exercise in rows(course)[student].exercises.values()]


def feedback(course, student):
    return course.feedback(student, LAB).read_text()


def test_late_work_earns_three_quarters_and_what_waits_is_no_zero(term):
    row = rows(term)["sample-late"]
    assert (row.status, row.score, row.late_penalty) == ("pending", 7.5, 2.5)
    assert points(term, "sample-late") == [3, 4.5, None, None, None]
    assert "Late credit is applied: 75% of the points" in feedback(term, "sample-late")
    row = rows(marked(term, "sample-late"))["sample-late"]
    assert (row.status, row.score, row.late_penalty) == ("graded", 12, 4)


def test_work_at_the_very_due_date_is_on_time(term):
    row = rows(term)["sample-b"]
    assert (row.score, row.late_penalty, row.timing, row.due) == (10, 0, (), march(10))
    assert "Late credit" not in feedback(term, "sample-b")


def test_a_late_submission_adds_to_what_was_on_time(term):
    assert points(marked(term, "sample-better"), "sample-better") == [3, 6, 3, 1.5, 1]
    assert "The submission of 2026-03-01 12:00 UTC keeps its points" in feedback(term, "sample-better")


def test_a_late_submission_takes_nothing_away(term):
    assert points(term, "sample-worse") == [4, 6, None, None, None]
    shown = term.autograded("sample-worse", LAB).read_text()
    assert shown.index("This answer was on time") < shown.index("My first thought") < shown.index("My second thought")
    assert rows(marked(term, "sample-worse"))["sample-worse"].score == 16


def test_a_late_file_that_cannot_be_read_takes_nothing_away(term):
    assert points(term, "sample-garbled") == [4, 6, None, None, None]
    assert "Only the exponent" in term.autograded("sample-garbled", LAB).read_text()
    assert "cut off" in feedback(term, "sample-garbled")
    row = rows(marked(term, "sample-garbled"))["sample-garbled"]
    assert (row.status, row.score) == ("graded", 16)


@pytest.mark.parametrize(
    ("tables", "late", "better"),
    [
        ((DUE, 'extensions = { sample-late = "1 hour", sample-better = "1 day" }'), 10, 9),
        ((DUE, 'extensions = { sample-better = "2 days" }'), 7.5, 10),
        (('[policy]\nlate_credit = "50%"', DUE), 5, 8),
        (("[policy]\nlate_credit = 0.5", DUE, "late_credit = 0"), 0, 6),
        ((), 10, 10),
    ],
)
def test_a_change_of_settings_counts_without_grading_again(term, tables, late, better):
    found = rows(settle(term, *tables))
    assert (found["sample-late"].score, found["sample-better"].score) == (late, better)


def test_feedback_follows_an_extension(term):
    course = settle(term, DUE, 'extensions = { sample-late = "1 day" }', TEAM)
    assert set(grade(course).values()) == {"unchanged"}
    assert "Late credit" not in feedback(course, "sample-late")


def test_later_submissions_neither_raise_nor_lower_a_checkpoint(term):
    course = marked(settle(term, DUE.replace("03-10", "03-20"), CHECKPOINT), "sample-better", "sample-late")
    assert points(course, "sample-better") == [0, 6, 3, 0, 1]
    assert points(course, "sample-worse") == [4, 6, None, None, None]
    assert points(course, "sample-late") == [0, 6, 3, 0, 1]
    assert rows(course)["sample-garbled"].status == "unreadable"
    course = settle(course, CHECKPOINT, 'late_credit = 0.5\nextensions = { sample-late = "10 days" }')
    assert (points(course, "sample-better"), points(course, "sample-late")) == ([2, 6, 3, 1, 1], [4, 6, 3, 2, 1])


def test_a_checkpoint_is_graded_again_on_its_own_submission_after_a_check_is_fixed(course):
    course = settle(course, DUE, CHECKPOINT)
    for day, double in ((1, "def double(x):\n    return 4 * x"), (5, classroom.DOUBLE)):
        stamp = {"timestamp.txt": f"2026-03-0{day} 12:00:00 UTC".encode()}
        submit(course, "sample-one", right(double=double), stamp)  # as `nbgrader collect --update` replaces it
        grade(course)
        assert points(course, "sample-one")[:2] == [0, 6]
    classroom.edit_source(course, "x + x", "4 * x", "hidden.py")
    classroom.edit_source(course, "TWO * x", "4 * x")
    release(course, LAB)
    assert rows(course)["sample-one"].status == "outdated"
    grade(course)
    assert (points(course, "sample-one")[:2], classroom.scores(course, "sample-one")["check-double"]) == ([4, 6], 0)


def test_a_new_date_that_needs_an_ungraded_submission_gives_no_grade_until_then(term):
    course = settle(term, DUE, CHECKPOINT, TEAM)
    assert (rows(course)["sample-b"].status, points(course, "sample-b")[0]) == ("outdated", None)
    assert grade(course)["team~red"] == "graded"
    assert points(course, "sample-b") == [0, 6, None, 0, None]
    assert "The checkpoint first (check-double, why) was due 2026-03-03 12:00 UTC" in feedback(course, "sample-a")


def test_a_team_is_marked_once_and_each_member_has_the_grade_and_the_feedback(term):
    mark(term, "team~red", "why", 1.5, "Nearly.")
    grade(term)
    found = rows(term)
    assert "team~red" not in found
    assert [(found[name].team, found[name].score) for name in ("sample-a", "sample-b")] == [("red", 11.5)] * 2
    assert feedback(term, "sample-a") == feedback(term, "sample-b")
    assert "Nearly." in feedback(term, "sample-a") and "team red (sample-a, sample-b)" in feedback(term, "sample-a")


def test_the_ranking_counts_a_team_once_and_prefers_a_correct_entry_that_was_on_time(term, monkeypatch):
    monkeypatch.setattr(entries, "RANKING", "style")
    course = settle(term, DUE, TEAM, '[teams.blue]\nmembers = ["sample-late", "sample-c"]')  # after grading
    with opened(course.gradebook) as database:
        found = entries.entered(course, database, load_edition(database, LAB), "check-double")
    on_time = {owner: "20260301" in str(entry.folder) for owner, entry in found.items()}
    assert on_time == {
        "team~red": False,
        "sample-better": False,
        "sample-worse": True,
        "sample-garbled": True,
        "sample-late": False,
    }


def test_nbgrader_has_the_same_dates_and_totals(term, capsys):
    def in_nbgrader():
        with Gradebook(f"sqlite:///{term.gradebook}") as gradebook:
            found = gradebook.assignment_submissions(LAB)
            return {each.student_id: (each.duedate, each.score - each.late_submission_penalty) for each in found}

    due = datetime(2026, 3, 10, 12)
    scores = {"sample-late": 7.5, "sample-better": 9, "sample-worse": 10, "sample-garbled": 10, "team~red": 10}
    assert in_nbgrader() == {owner: (due, score) for owner, score in scores.items()}
    command(settle(term, DUE, 'extensions = { sample-late = "1 day" }', TEAM), capsys, "export")
    assert in_nbgrader()["sample-late"] == (due + timedelta(days=1), 10)
    command(settle(term, TEAM), capsys, "export")
    assert in_nbgrader()["sample-better"] == (None, 10)


def test_the_course_total_weighs_each_lab(term):
    done = rows(marked(term, "sample-late"))["sample-late"]  # 12 of 16
    rules = settle(term, DUE, "weight = 3", DUE.replace(LAB, "other").replace("03-10", "04-10")).settings

    def total(now, **other):
        return with_totals(
            rules, [done, done.model_copy(update={"lab": "other", "due": rules.lab("other").due} | other)], now
        )[0].course_total

    assert total(march(20), score=5, max_score=20) == 62.5
    assert total(march(20), status="unmarked") is None
    assert total(march(20), status="missing", score=None) == 75
    assert total(march(20) + timedelta(days=30), status="missing", score=None) == 56.25


def test_the_export_has_the_total_and_says_why_work_is_late(term, capsys):
    marked(term, "sample-late")
    found = {row["student"]: row for row in csv.DictReader(io.StringIO(command(term, capsys, "export").out))}
    assert (found["sample-late"]["course_total"], found["sample-a"]["course_total"]) == ("75", "")
    assert found["sample-late"]["timing"].startswith("Submitted late, 2026-03-10 12:00:01 UTC.")
    assert json.loads(command(term, capsys, "export", "--format", "json").out)["grades"][0]["team"] == "red"
