"""A course and a student's folder that commit fdecb8e made keep working. make_course.py tells what is in them.

These tests use only documented commands, HTTP routes and files. They compare figures and states, not wording.
"""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest

from released.commands import ask, run, serving, wait_for, warpbook
from runner.campus import command

EXPECTED = Path(__file__).parent / "expected"
TINY, PLAIN, SECOND = LABS = "90-tiny", "91-plain", "92-second"
WORDING = ("notes", "timing", "exercises")
EXERCISE_FIELDS = ("state", "score", "max_score", "accuracy", "op_time_ms")


def expected(name):
    return (EXPECTED / name).read_text(encoding="utf-8-sig")


def grades(text):
    """Flatten a JSON export to a value for each student, lab and field that the released commit had."""
    fields = [name for name in json.loads(expected("grades.json"))["grades"][0] if name not in WORDING]
    flat = {}
    for row in json.loads(text)["grades"]:
        values = {name: row[name] for name in fields}
        for cell, exercise in row["exercises"].items():
            values |= {f"{cell} {name}": exercise[name] for name in EXERCISE_FIELDS}
        flat |= {(row["student"], row["lab"], name): value for name, value in values.items()}
    return flat


def exported(course):
    command(course, "export", "--format", "json", "--output", "../grades.json")
    return grades((course.parent / "grades.json").read_text(encoding="utf-8"))


def of_lab(flat, lab, students=None):
    """Leave out the course total too, which depends on the other labs."""
    return {
        key: value
        for key, value in flat.items()
        if key[1] == lab and key[2] != "course_total" and (students is None or key[0] in students)
    }


def table(text, *key):
    return {tuple(row[name] for name in key): row for row in csv.DictReader(io.StringIO(text.lstrip("\ufeff")))}


def manual_marks(course):
    """Read what markers typed through nbgrader's API, as formgrader does."""
    from nbgrader.api import Comment, Grade, Gradebook

    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        marks = [(each, (each.manual_score, each.extra_credit)) for each in gradebook.db.query(Grade)]
        marks += [(each, (each.manual_comment,)) for each in gradebook.db.query(Comment)]
        return {(each.student.id, each.assignment.name, each.name, *typed) for each, typed in marks if any(typed)}


def cells(path):
    return {cell["id"]: "".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_it_exports_the_same_json(course):
    assert grades(warpbook(course, "export", "--format", "json")) == grades(expected("grades.json"))


def test_it_exports_the_same_csv(course):
    before, now = (table(text, "student", "lab") for text in (expected("grades.csv"), warpbook(course, "export")))
    assert now.keys() == before.keys()
    for key, row in before.items():
        same = [name for name in row if name not in WORDING]
        assert [now[key][name] for name in same] == [row[name] for name in same], key
        assert bool(now[key]["timing"]) == bool(row["timing"]), key


@pytest.mark.slow
def test_final_grades_reach_canvas_under_the_rosters_ids(course):
    before = table(expected("canvas.csv"), "SIS Login ID")
    final = {key[:2] for key, value in grades(expected("grades.json")).items() if value == "graded"}
    for lab, column in ((TINY, TINY), (PLAIN, PLAIN), (SECOND, "Homework 2")):
        now = table(warpbook(course, "export", "--format", "canvas", "--lab", lab), "SIS Login ID")
        columns = ("Student", "ID", "SIS User ID", "Section", column)
        students = [(student,) for student, each in final if each == lab]
        assert students
        for student in students:
            assert [now[student][name] for name in columns] == [before[student][name] for name in columns]


def test_final_grades_reach_moodle(course):
    text = warpbook(course, "export", "--format", "moodle", "--lab", TINY, "--sheet", "../downloads/worksheet.csv")
    before, now = (
        {key: row["Grade"] for key, row in table(each, "Identifier").items() if row["Grade"]}
        for each in (expected("moodle.csv"), text)
    )
    assert now == before and len(now) == 5


def test_the_ranking_is_the_same(course):
    def lines(text):
        return [line.replace("team~", "").split() for line in text.splitlines() if re.search(r"\d\.\d{3}\b", line)]

    printed = warpbook(course, "ranking", TINY, "--names")
    assert lines(printed) == lines(expected("ranking.txt")) and len(lines(printed)) == 5
    unranked = re.findall(r"Not ranked: (.+? \(\w+\))", expected("ranking.txt"))
    assert len(unranked) == 2 and all(entry in printed for entry in unranked)


@pytest.mark.slow
@pytest.mark.parametrize("lab", LABS)
def test_it_regrades_to_the_same_grades_and_keeps_manual_marks(course, lab):
    marks = manual_marks(course)
    warpbook(course, "grade", lab, "--force", "--jobs", "1", status=int(lab == SECOND))  # one file is cut off
    assert of_lab(exported(course), lab) == of_lab(grades(expected("regraded.json")), lab)
    assert manual_marks(course) == marks and any(mark[1] == lab for mark in marks)
    if lab == PLAIN:
        for student, comment in (("bob", "½ is missing"), ("eve", "Good teamwork"), ("fay", "Good teamwork")):
            assert comment in (course / "feedback" / student / lab / f"{lab}.html").read_text(encoding="utf-8")


def collect_again(course):
    for lab, name, *options in (
        (PLAIN, "91-late.zip", "--at", "2026-03-12 09:00 America/Chicago"),
        (PLAIN, "91-due.zip", "--at", "due"),
        (PLAIN, "91-first.zip", "--at", "first"),
        (PLAIN, "91-team"),
        (SECOND, "92.zip"),
        (TINY, "90.zip", "--sheet", "../downloads/worksheet.csv"),
    ):
        command(course, "collect", lab, "--from", f"../downloads/{name}", *options)


@pytest.mark.slow
def test_collecting_the_same_downloads_again_changes_no_score(course):
    """It adds what the site said, which may take away a time that was made up, or hold a grade for review."""
    collect_again(course)
    now, before = exported(course), grades(expected("grades.json"))
    changed = {key[2] for key in before if now[key] != before[key]}
    assert now.keys() == before.keys() and changed <= {"status", "course_total", "submitted_at"}


@pytest.mark.slow
def test_collecting_the_same_downloads_again_adds_no_submission(course):
    before = sorted(course.glob("history/*/*/*/*/*.ipynb"))
    collect_again(course)
    assert sorted(course.glob("history/*/*/*/*/*.ipynb")) == before


def test_a_new_extension_counts_for_stored_work(course):
    edit(course / "course.toml", '{ dan = "2 days" }', '{ dan = "2 days", cat = "2 days" }')
    assert grades(expected("grades.json"))["cat", PLAIN, "score"] == 12.25
    assert exported(course)["cat", PLAIN, "score"] == 13


@pytest.mark.slow
def test_a_mark_that_was_set_aside_returns_with_its_cell(course):
    with (course / "solutions" / SECOND / f"{SECOND}.md").open("a") as lesson:
        lesson.write('+++ {"nbgrader": {"grade_id": "style", "task": true, "points": 1}}\n\nClarity.\n')
    warpbook(course, "release", SECOND)
    assert {("ann", SECOND, "style", 1, None), ("ann", SECOND, "style", "Tidy.")} <= manual_marks(course)


@pytest.mark.slow
def test_nbgrader_autogrades_with_the_courses_own_config(course):
    folder = shutil.copytree(course / "submitted" / "ann" / PLAIN, course / "submitted" / "hal" / PLAIN)
    (folder / "timestamp.txt").write_text("2026-03-01 12:00:00.000000 UTC")
    edit(folder / f"{PLAIN}.ipynb", "return -x", "return -x if x.size < 20 else x")
    with (course / "nbgrader_config.py").open("a") as config:
        config.write("c.Assess.sandbox = False\n")  # as its last lines offer
    run(course, "nbgrader", "autograde", PLAIN, "--student", "hal")
    now = exported(course)
    assert (now["hal", PLAIN, "check-double score"], now["hal", PLAIN, "check-negate score"]) == (4, 3)
    assert of_lab(now, PLAIN, ["ann"]) == of_lab(grades(expected("grades.json")), PLAIN, ["ann"])


@pytest.mark.slow
def test_the_runner_takes_old_tokens_and_finishes_its_queue(top, course):
    tokens = {login: row["token"] for (login,), row in table((top / "tokens.csv").read_text("utf-8"), "login").items()}
    tickets = json.loads(expected("tickets.json"))
    senders = {"run": "gus", "done": "gus", "interrupted": "hal", "waiting": "gus"}
    with serving(course) as address:

        def get(student, route):
            return ask(address, tokens[student], route).raise_for_status()

        assert get("ann", "account").json()["student"] == "ann"
        assert ask(address, tokens["bob"], "account").status_code == 401  # revoked
        wait_for(lambda: get("gus", "status").json()["queue"] == 0)
        for name, student in senders.items():
            assert get(student, f"tickets/{tickets[name]}").json()["state"] == "done"
            checks = get(student, f"tickets/{tickets[name]}/result").json()["checks"]
            negate = "fail" if name == "done" else "pass"
            assert {check["exercise"]: check["status"] for check in checks} == {"double": "pass", "negate": negate}
        assert "Clear, and short." in get("ann", f"feedback?lab={PLAIN}").text

        login = top / "settings" / "runner.json"
        login.write_text(re.sub(r"http://127\.0\.0\.1:\d+", address, login.read_text()))
        assert tickets["waiting"] in warpbook(top / "student", "status", WARPBOOK_CONFIG=login.parent)
    assert of_lab(exported(course), SECOND) == of_lab(grades(expected("regraded.json")), SECOND)


@pytest.mark.slow
def test_the_students_folder_is_checked_as_it_is(top):
    printed = warpbook(top / "student", "check", f"{PLAIN}/{PLAIN}.ipynb", status=1)
    assert "1 passed, 1 failed" in printed


def test_the_students_folder_updates_and_keeps_what_was_typed(top):
    notebook = top / "student" / PLAIN / f"{PLAIN}.ipynb"
    before = cells(notebook)
    assert "The second task is worded better." in warpbook(top / "student", "update")
    after = cells(notebook)
    assert [after[name] for name in ("double", "why", "mine")] == [before[name] for name in ("double", "why", "mine")]
    assert "every sign flipped" in str(after) and "each sign changed" not in str(after)
    assert "style" not in cells(top / "student" / SECOND / f"{SECOND}.ipynb")


@pytest.mark.slow
def test_a_new_release_reaches_the_student(top, course):
    notebook = top / "student" / PLAIN / f"{PLAIN}.ipynb"
    before = cells(notebook)
    edit(course / "solutions" / PLAIN / f"{PLAIN}.md", "every sign flipped", "the other sign")
    warpbook(course, "release", PLAIN, "--note", "A third wording.")
    assert json.loads((course / "release" / PLAIN / ".warpbook" / "release.json").read_bytes())["release"] == 3
    printed = warpbook(top / "student", "update")
    assert "The second task is worded better." in printed and "A third wording." in printed
    after = cells(notebook)
    assert [after[name] for name in ("double", "why", "mine")] == [before[name] for name in ("double", "why", "mine")]
    assert "the other sign" in str(after) and "each sign changed" not in str(after)


@pytest.mark.slow
def test_a_gpus_results_outlast_regrading_twice_without_one(course):
    for _ in range(2):
        command(course, "grade", TINY, "--force", "--jobs", "1", "--student", "ann")
    regraded = of_lab(exported(course), TINY, ["ann"])
    assert regraded == of_lab(grades(expected("regraded.json")), TINY, ["ann"]) and regraded["ann", TINY, "op_time_ms"]
