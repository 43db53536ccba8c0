import json
import stat
import zipfile

import pytest

from course.classroom import LAB, NOTEBOOK, TINY, blank, files_under, stripped
from course.term import CANVAS, CHECKPOINT, DUE, MOODLE, command, march, saved, settle, zipped
from warpbook.course.lms.collecting import collect
from warpbook.course.lms.rosters import import_roster
from warpbook.course.policy.history import history, latest, timeline_of
from warpbook.course.policy.owners import deadline_of, submitters_of
from warpbook.errors import UsageError

RIGHT, TWO = f"rightsample_101_5001_{NOTEBOOK}", "otwosamplemuller_LATE_102_5002_my_work-1.ipynb"


@pytest.fixture
def course(course):
    import_roster(course, saved(course, CANVAS))
    return settle(course, DUE)


def submitted(course):
    return {name: data for name, data in files_under(course.root / "submitted").items() if "timestamp" not in name}


def on_time(course, student, cell=""):
    deadline = deadline_of(course, LAB, student, cell)
    return [deadline.met_by(each.time) for each in timeline_of(course, LAB, student)]


def test_a_canvas_zip(course, capsys):
    forged = {"otwosamplemuller_LATE_102_5003_timestamp.txt": "2026-03-01 00:00:00 UTC"}
    path = zipped(course, {RIGHT: "1", TWO: "2", "nobody_555_5004_a.ipynb": "3", "__MACOSX/._a": ""} | forged)
    printed = command(course, capsys, "collect", "91", "--from", path, status=1)
    assert "2 new submissions" in printed.out
    assert "Not matched: nobody_555_5004_a.ipynb: nobody on the roster has the Canvas ID 555" in printed.err
    assert submitted(course) == {f"sample-right/{LAB}/{NOTEBOOK}": b"1", f"sample-two/{LAB}/my_work-1.ipynb": b"2"}
    assert collect(course, LAB, path).new == []
    # Canvas's word on lateness holds if the date is corrected afterwards, and an extension lifts it.
    for day in ("03-10", "03-09", "03-11"):
        course = settle(course, DUE.replace("03-10", day))
        assert on_time(course, "sample-right") + on_time(course, "sample-two") == [True, False]
    assert on_time(settle(course, DUE, 'extensions.sample-two = "1 hour"'), "sample-two") == [True]


@pytest.mark.parametrize("joint", ["/", "_/", "_"])
def test_a_moodle_zip_and_then_its_worksheet(course, capsys, joint):
    import_roster(course, saved(course, MOODLE))
    names = ("Sámple Right_7", "Sample Müller O'Two_8")
    path = zipped(course, {f"{name}_assignsubmission_file{joint}{NOTEBOOK}": name[-1] for name in names})
    assert "has no times" in command(course, capsys, "collect", LAB, "--from", path).err
    assert submitted(course) == {f"sample-right/{LAB}/{NOTEBOOK}": b"7", f"sample-two/{LAB}/{NOTEBOOK}": b"8"}
    command(course, capsys, "collect", LAB, "--from", path, "--sheet", saved(course, MOODLE))
    times = [filing.time for name in ("sample-right", "sample-two") for filing in history(course, LAB, name)]
    assert times == [march(10, 11, 59), march(10, 12, 1)]


def test_the_download_of_another_lab_is_refused_and_one_students_mistake_is_not(course):
    def download(*notebooks):
        names = (RIGHT, TWO, "rightsample_101_5001_more.ipynb")
        return zipped(course, {name: json.dumps(each) for name, each in zip(names, notebooks, strict=False)})

    other = blank(TINY)
    with pytest.raises(UsageError, match=r"download for 90-tiny: 2 of its 2 submissions .* Nothing was collected"):
        collect(course, LAB, download(other, stripped(other)))
    assert submitted(course) == {} and not history(course, LAB, "sample-right")
    assert len(collect(course, LAB, download(other, other, blank())).new) == 2
    renamed = json.loads(json.dumps(blank()).replace(LAB, "92-its-old-name"))
    assert len(collect(course, LAB, download(renamed, renamed)).new) == 2


def test_two_of_one_name_are_never_guessed_at(course):
    files = {f"Sámple Right_{number}_assignsubmission_file/{NOTEBOOK}": "" for number in (7, 9)}
    assert "both fit sample-right" in str(collect(course, LAB, zipped(course, files)).unmatched)
    import_roster(course, saved(course, "login,name\nsample-twin,Sample Right\n"))
    assert "--sheet" in str(collect(course, LAB, zipped(course, files)).unmatched)
    assert submitted(course) == {}


def test_a_folder_of_logins(course, tmp_path):
    folder = tmp_path / "work"
    files = {
        f"Sample-Right/{LAB}/{NOTEBOOK}": "1",
        f"Sample-Right/{LAB}/timestamp.txt": "2026-03-11 06:00 America/Chicago",
    }
    for name, text in (files | {"sample-two.ipynb": "2", "stranger/a.ipynb": "3", "list.txt": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "Sample-Right" / "link.ipynb").symlink_to(course.root / "source" / LAB / NOTEBOOK)
    assert sorted(collect(course, LAB, folder).unmatched) == ["Sample-Right/link.ipynb", "list.txt", "stranger/a.ipynb"]
    assert submitted(course) == {f"sample-right/{LAB}/{NOTEBOOK}": b"1", f"sample-two/{LAB}/{NOTEBOOK}": b"2"}
    assert history(course, LAB, "sample-right")[0].time == march(11, 11)


def test_a_download_must_say_which_date_it_is_for(course):
    course = settle(course, DUE, CHECKPOINT)
    with pytest.raises(UsageError, match="--at first"):
        collect(course, LAB, zipped(course, {RIGHT: "1"}))
    collect(course, LAB, zipped(course, {RIGHT: "1"}), at="first")
    collect(course, LAB, zipped(course, {f"again/{RIGHT}": "2"}), at="due")
    assert (on_time(course, "sample-right", "why"), on_time(course, "sample-right")) == ([True, False], [True, True])


def test_going_back_to_earlier_work_is_seen_by_canvass_file_ids(course):
    for number, text in enumerate("AABBA"):
        upload = {f"rightsample_101_{5000 + (number // 2)}_{NOTEBOOK}": text}
        assert collect(course, LAB, zipped(course, upload)).notices == []
        assert latest(course, LAB, "sample-right").notebooks == {NOTEBOOK: text.encode()}
    assert len(history(course, LAB, "sample-right")) == 3


def test_going_back_to_earlier_work_in_a_download_with_no_ids_is_a_doubt(course):
    downloads = (zipped(course, {f"sample-right/{NOTEBOOK}": text}) for text in "AABBAB")
    notices = [" ".join(collect(course, LAB, download, at="due").notices) for download in downloads]
    assert ["which is newer, submission 1 or 2" in text for text in notices] == [False] * 4 + [True, False]


def test_a_students_own_zip_is_unpacked_and_a_bad_one_stops_nobody(course):
    good, bad = (zipped(course, {name: "1"}, "inner.zip").read_bytes() for name in (NOTEBOOK, "../out"))
    done = collect(course, LAB, zipped(course, {"right_101_1_work.zip": good, "otwo_102_2_work.zip": bad}))
    assert submitted(course) == {f"sample-right/{LAB}/work.zip/{NOTEBOOK}": b"1", f"sample-two/{LAB}/work.zip": bad}
    assert "sample-two's work.zip is refused" in done.notices[0]


def link():
    entry = zipfile.ZipInfo(TWO)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("entry", "size", "cause"),
    [
        ("../out.ipynb", 1, "leads out"),
        ("sample-two/..\\..\\out.ipynb", 1, "leads out"),
        ("/out.ipynb", 1, "leads out"),
        ("C:\\out.ipynb", 1, "leads out"),
        (link(), 1, "is a link"),
        (TWO, 20 << 20, "would expand to 20 MB"),
    ],
)
def test_a_hostile_zip_is_refused_whole(course, entry, size, cause):
    with pytest.raises(UsageError, match=cause):
        collect(course, LAB, zipped(course, {RIGHT: "1", entry: bytes(size)}))
    assert submitters_of(course, LAB) == []


def test_a_damaged_zip_imports_nothing(course):
    path = zipped(course, {RIGHT: "1", zipfile.ZipInfo(TWO): "stored as it is"})
    whole = path.read_bytes()
    for data, cause in ((whole.replace(b"as it is", b"AS IT IS"), "is damaged at"), (whole[:-30], "cut off")):
        with pytest.raises(UsageError, match=cause):
            collect(course, LAB, saved(course, data, "damaged.zip"))
    assert submitters_of(course, LAB) == []


def test_the_exchange_gives_every_submission(course, tmp_path, capsys):
    with (course.root / "nbgrader_config.py").open("a") as config:
        config.write(f"c.Exchange.root = {str(tmp_path / 'exchange')!r}\n")
    assert "c.Exchange.root" in command(course, capsys, "collect", LAB, status=2).err
    for lab, day in ((LAB, "01"), (LAB, "12"), ("other", "13")):
        stamp = f"2026-03-{day} 12:00:00.000000 UTC"
        folder = tmp_path / "exchange/course/inbound" / f"sample-right+{lab}+{stamp}+a-b_cdefghij"
        folder.mkdir(parents=True)
        for name, text in {NOTEBOOK: day, "timestamp.txt": stamp, "submission_secret.txt": f"secret {day}"}.items():
            (folder / name).write_text(text)
    printed = command(course, capsys, "collect", LAB)
    assert "2 new submissions" in printed.out and "belongs to the account" in printed.err
    assert on_time(course, "sample-right") == [True, False]
    assert submitted(course)[f"sample-right/{LAB}/submission_secret.txt"] == b"secret 12"
