import copy
import csv
import io

import pytest

from course.classroom import LAB, right, submit
from course.term import CANVAS, DUE, MOODLE, as_text, command, saved, settle
from warpbook.course.database import opened, transaction
from warpbook.course.gradebook import set_manual_mark
from warpbook.course.sites.rosters import import_roster
from warpbook.course.sites.tables import number

LATE = DUE.replace("03-10", "02-28")


@pytest.fixture
def waiting(graded):
    import_roster(graded, saved(graded, CANVAS))
    return graded


@pytest.fixture
def final(waiting):
    """sample-right has 14 of 16 points, and sample-two has submitted nothing."""
    with opened(waiting.gradebook) as database, transaction(database):
        for name, score in {"check-negate-gpu": 3, "why": 0.5, "style": 0.5}.items():
            set_manual_mark(database, LAB, "sample-right", name, score, "")
    return waiting


def exported(course, capsys, format, sheet=None):
    printed = command(
        course, capsys, "export", "--format", format, *(["--sheet", saved(course, sheet)] if sheet else [])
    )
    return list(csv.reader(io.StringIO(printed.out))), printed.err


def changed(rows, row, column, value):
    rows = copy.deepcopy(rows)
    rows[row][column] = value
    return rows


def test_canvas_from_the_roster(final, capsys):
    import_roster(final, saved(final, "login,last name\nsample-two,=1+1\n"))
    rows, notices = exported(final, capsys, "canvas")
    assert rows == [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", LAB],
        ["    Points Possible", "", "", "", "", "16"],
        ["Right, Sámple", "101", "0071", "sample-right", "A", "14"],
        ["'=1+1, Sample Müller", "102", "0072", "sample-two", "B", ""],
    ]
    assert "nothing submitted, so no grade: sample-two" in notices


def test_canvas_gets_the_labs_own_column_and_keeps_an_excuse(final, capsys):
    sheet = as_text(changed(changed(CANVAS, 4, 6, "EX"), 2, 6, "100,00"), delimiter=";")
    rows, notices = exported(settle(final, LATE), capsys, "canvas", sheet)
    assert rows[0] == CANVAS[0][:7]
    assert [row[6] for row in rows[1:]] == ["100", "65.625", "EX"]
    assert "are scaled" in notices


@pytest.mark.parametrize(
    ("title", "fits"), [("Lab 91: Plain", True), ("91 plain", True), ("Lab 9", False), ("Lab 91 quiz", False)]
)
def test_which_canvas_column_is_a_labs(final, capsys, title, fits):
    sheet = changed(CANVAS, 0, 6, f"{title} (900)")
    assert exported(final, capsys, "canvas", sheet)[0][0][6] == (f"{title} (900)" if fits else LAB)
    chosen = settle(final, f'[labs.{LAB}]\ncanvas_column = "Quiz"')
    assert exported(chosen, capsys, "canvas", sheet)[0][0][6] == "Quiz (901)"


def test_moodles_worksheet_is_filled_in_and_follows_an_extension(final, capsys):
    stranger = ["Participant 9", "=cmd()", "stranger@example.edu", "", "12,50", "100.00", "Yes", "-", "-", "Well done"]
    rows, notices = exported(settle(final, LATE), capsys, "moodle", [*MOODLE, stranger])
    assert (rows[1][4], rows[2]) == ("65.625", MOODLE[2])
    assert "Late credit is applied: 75%" in rows[1][9]
    assert rows[3] == [stranger[0], "'=cmd()", *stranger[2:]] and "not on the roster" in notices
    rows, _ = exported(settle(final, LATE, 'extensions.sample-right = "1 day"'), capsys, "moodle", rows)
    assert rows[1] == changed(MOODLE, 1, 4, "87.5")[1]


@pytest.mark.parametrize(("format", "sheet", "column"), [("canvas", CANVAS, 6), ("moodle", MOODLE, 4)])
def test_work_that_waits_is_left_empty_with_a_notice(waiting, capsys, format, sheet, column):
    submit(waiting, "sample-two", right())
    rows, notices = exported(waiting, capsys, format, sheet)
    assert [row[column] for row in rows[-2:]] == ["", ""]
    assert "pending, so left empty: sample-right" in notices and "not graded, so left empty: sample-two" in notices


def test_a_wrong_call_writes_nothing(final, capsys):
    for format, sheet, cause in [
        ("moodle", None, "--sheet"),
        ("moodle", CANVAS, "not a Moodle grading worksheet"),
        ("canvas", MOODLE, "not a Canvas gradebook"),
        ("canvas", changed(CANVAS, 0, 7, "Lab 91 - plain (5)"), "fits several columns"),
        ("moodle", changed(MOODLE, 1, 5, "1,000"), "line 2: the most points"),
    ]:
        given = ["--sheet", saved(final, sheet)] if sheet else []
        assert cause in command(final, capsys, "export", "--format", format, "--output", "a.csv", *given, status=2).err
    assert not (final.root / "a.csv").exists()


def test_numbers_as_spreadsheets_write_them():
    texts = ("12.5", "12,5", "1,000.50", "1.000,50", "1 000,50", "0,125", "1.000", "nan", "")
    assert [number(text) for text in texts] == [12.5, 12.5, 1000.5, 1000.5, 1000.5, 0.125, None, None, None]
