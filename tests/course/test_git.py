"""A course in real git repositories. A remote with a host is only ever named, and never contacted."""

import os
import subprocess

import pytest

from course.classroom import LAB
from course.term import command, settle
from first_hour import manual
from warpbook.course.setup.git import keep_private, require_no_solutions
from warpbook.errors import UsageError
from warpbook.student.update import sources

DENY_LIST = (
    "# The secret seed, and students' work and grades: back them up, but keep them out of a repository.\n"
    "/.warpbook/\n/.backups/\n/gradebook.db\n/submitted/\n/history/\n/autograded/\n/feedback/\n/similarity/\n"
    "__pycache__/\n.ipynb_checkpoints/\n"
)
PRIVATE = [
    *("grades.csv", "marks", "class list.xlsx", "week 3.txt", "submissions.zip", "tokens.md", ".env", "seed.bak"),
    *("downloads/ann/work.py", "ann.ipynb", "gradebook.db-wal", "gradebook.db.1", "ranking/a.html", "slurm-logs/1.err"),
    *("release/grades.csv", "solutions/roster.xlsx", "source/submissions.zip", "submitted/ann/ps1/ps1.ipynb"),
]


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": "file"}
    for role in ("AUTHOR", "COMMITTER"):
        settings |= {f"GIT_{role}_NAME": "Sample", f"GIT_{role}_EMAIL": "sample@example.edu"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


def git(folder, *words):
    return subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True, text=True).stdout


def put(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("Text")


def taken(root):
    git(root, "init", "-qb", "main")
    git(root, "add", "-A")
    return set(git(root, "ls-files", "-z").split("\0")[:-1])


def committed(root):
    taken(root)
    git(root, "commit", "-qm", "All")
    return root


def bare(path):
    git(path.parent, "init", "-qb", "main", "--bare", path)
    return path


@pytest.mark.parametrize("older", [False, True])
def test_git_takes_the_labs_and_nothing_private(graded, capsys, older):
    root, fresh = graded.root, (graded.root / ".gitignore").read_text()
    put(root, f"solutions/{LAB}/table.csv", "release/start.py", "release/warpbook-1-py3-none-any.whl")
    labs = (path for name in ("solutions", "source", "release") for path in (root / name).rglob("*"))
    needed = {str(path.relative_to(root)) for path in labs if path.is_file() and "__pycache__" not in path.parts}
    if older:
        (root / ".gitignore").write_text(DENY_LIST)
    put(root, *PRIVATE)
    assert (".gitignore now lists" in command(graded, capsys, "export", "--output", "out.txt").err) == older
    assert taken(root) == needed | {".gitignore", "course.toml", "nbgrader_config.py"}
    assert (root / ".gitignore").read_text() == fresh


@pytest.mark.parametrize("start", ["", DENY_LIST])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\n")])
def test_an_instructors_lines_keep_their_effect(tmp_path, start, encoding, newline):
    own = ["/solutions/", "# Für später", "*.log", "/source/exam/", "!/syllabus.md", "!*.csv"]
    (path := tmp_path / ".gitignore").write_text(start + "\n".join(own), encoding, newline=newline)
    kept = {"syllabus.md", "source/header.ipynb", "source/ps1/ps1.ipynb", "source/ps1/data.csv", "late_plugin.py"}
    put(tmp_path, *kept, "solutions/01/a.md", "source/ps1/run.log", "source/exam/exam.ipynb", "plan.csv")
    put(tmp_path, *(name for name in PRIVATE if name != "release/grades.csv"))
    assert keep_private(tmp_path)
    assert taken(tmp_path) == kept | {".gitignore"}
    assert "\n".join(own) in path.read_text(encoding)

    path.write_bytes(edited := path.read_bytes() + b"!/plan.csv\n")
    assert not keep_private(tmp_path) and path.read_bytes() == edited
    assert taken(tmp_path) == kept | {".gitignore", "plan.csv"}


def test_what_git_tracks_already_is_named_until_it_is_dropped(course, capsys):
    (course.root / ".gitignore").write_text(DENY_LIST)
    put(course.root, "my grades.csv", "downloads/a.zip")
    committed(course.root)
    cure = command(course, capsys, "export").err.splitlines()[-1].strip()
    assert cure == "git rm -r --cached -- downloads 'my grades.csv'"
    subprocess.run(cure, shell=True, cwd=course.root, check=True)
    assert command(course, capsys, "export").err == ""
    assert "my grades.csv" not in taken(course.root) and (course.root / "my grades.csv").exists()


def test_no_export_goes_where_git_or_students_would_get_it(course, capsys):
    for folder in ("release", f"release/{LAB}", f"solutions/{LAB}", f"source/{LAB}"):
        assert "somewhere else" in command(course, capsys, "export", "--output", f"{folder}/a.csv", status=2).err
    assert not list(course.root.rglob("a.csv"))


SPELLINGS = [
    "https://git.example.edu/gpu/course.git",
    "https://Git.Example.edu/GPU/Course/",
    "http://ann:secret@www.git.example.edu:8080/gpu/course",
    "git@git.example.edu:gpu/course.git",
    "git.example.edu:/gpu/course",
    "ssh://git@ssh.git.example.edu:443/gpu/course.git/",
    "git://git.example.edu/gpu/%63ourse.git",
]


@pytest.mark.parametrize(
    "remote", [*SPELLINGS, "work:gpu/course.git", "git@git.example.edu-work:gpu/course", "s:course"]
)
def test_the_courses_remote_is_refused_in_any_spelling(tmp_path, remote):
    git(tmp_path, "init", "-q")
    git(tmp_path, "config", "url.https://git.example.edu/gpu/.insteadOf", "s:")
    git(tmp_path, "remote", "add", "staff", remote)
    for address in (*SPELLINGS, "https://git.example.edu/gpu/course/-/tree/students"):
        with pytest.raises(UsageError, match=r"own repository \(its remote staff\)") as refused:
            require_no_solutions(tmp_path, address)
        assert "secret" not in str(refused.value)
    for address in ("https://git.example.edu/gpu/course-labs.git", "https://git.example.edu", "release", ""):
        require_no_solutions(tmp_path, address)


def test_folders_that_hold_the_solutions_are_refused(course, tmp_path):
    root, backup = committed(course.root), bare(tmp_path / "backup.git")
    git(root, "push", "-q", backup, "main")
    git(tmp_path, "clone", "-q", root, "clone")
    git(root, "remote", "add", "origin", bare(tmp_path / "empty.git"))
    (tmp_path / "link").symlink_to(root)
    near = (".", "..", ".git", "solutions", f"source/{LAB}", "../link", "../clone", "../backup", "../empty.git/")
    for address in (*near, f"{root}/", root.as_uri(), backup.as_uri()):
        with pytest.raises(UsageError, match="solutions"):
            require_no_solutions(root, address)
    for address in ("release", f"{root}/release", "../handouts", "~nobody-at-all/labs", "x" * 5000):
        require_no_solutions(root, address)


def test_release_refuses_and_changes_nothing(course, capsys):
    git(committed(course.root), "remote", "add", "origin", SPELLINGS[3])
    settle(course, f'address = "{SPELLINGS[0]}"')
    assert "own repository" in command(course, capsys, "release", LAB, status=2).err
    assert git(course.root, "status", "--porcelain") == " M course.toml\n"
    command(course, capsys, "export")


def test_a_separate_repository_as_the_manual_makes_it(course, tmp_path):
    root, students = course.root, bare(tmp_path / "labs.git")
    git(root, "init", "-qb", "main")
    script = manual.script("instructor/security", "git subtree", **{"https://git.example.edu/gpu/labs.git": students})
    subprocess.run(["bash", "-ec", script], cwd=root, check=True)
    require_no_solutions(root, students.as_uri())
    with sources.fetched(sources.choose_source(tmp_path, students.as_uri()), tmp_path) as labs:
        assert [lab.name for lab in labs] == [LAB] and not list(labs[0].parent.rglob("hidden.py"))

    def as_a_remote():
        git(root, "fetch", "-q", students, "+refs/heads/*:refs/remotes/students/*")
        require_no_solutions(root, SPELLINGS[0])

    git(root, "remote", "add", "students", SPELLINGS[3])
    as_a_remote()
    git(root, "push", "-q", students, "main:staff")
    with pytest.raises(UsageError, match="own repository"):
        as_a_remote()
