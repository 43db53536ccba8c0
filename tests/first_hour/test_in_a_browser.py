"""A student's first lab and an instructor's first mark, in JupyterLab as it is installed."""

import csv
import json
import re
import shutil
import sys
import uuid

import pytest

from course import classroom
from course.classroom import LAB, NOTEBOOK
from first_hour import browsing, machines
from runner.campus import command, until
from student.update.desks import warpbook
from warpbook.course.release.publish import release
from warpbook.course.setup.create import create_course
from warpbook.student.index import write_index

expect = pytest.importorskip("playwright.sync_api").expect
TINY = classroom.TINY.name
TINY_NOTEBOOK = f"{TINY}/{TINY}.ipynb"


@pytest.fixture(scope="module")
def student(published, tmp_path_factory):
    """One server for all, started as a student starts it. So the extension is the one in the students' wheel."""
    labs = shutil.copytree(published.root / "release", tmp_path_factory.mktemp("student") / "my labs")
    machines.environment(labs / ".venv")
    with browsing.jupyterlab(labs, sys.executable, "start.py") as address:
        yield labs, address


@pytest.fixture(scope="module")
def browser():
    with browsing.browser() as context:
        yield context


@pytest.fixture
def page(browser):
    with browsing.tab(browser) as page:
        yield page


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A course with two releases of a lab that has a kernel. The first is in "first", beside it."""
    course = create_course(tmp_path_factory.mktemp("tiny") / "course", classroom.SOLUTIONS)
    lesson = shutil.copytree(classroom.TINY, course.solutions / TINY) / f"{TINY}.md"
    release(course, TINY)
    shutil.copytree(course.root / "release", course.root.parent / "first")
    lesson.write_text(lesson.read_text().replace("Return twice", "Now return twice"))
    release(course, TINY, "The first task is clearer.")
    return course


@pytest.fixture
def desk(student, tiny, page):
    """A fresh copy of the first release, under the server's folder, and a function that opens a file of it."""
    labs, address = student
    folder = shutil.copytree(tiny.root.parent / "first", labs / f"desk-{uuid.uuid4().hex}")

    def open_file(name):
        page.goto(address.replace("?", f"lab/workspaces/{uuid.uuid4().hex}/tree/{folder.name}/{name}?"))
        return browsing.notebook(page)

    return folder, open_file


def solve(folder, *names):
    right = classroom.right(classroom.TINY)
    notebook = json.loads((folder / TINY_NOTEBOOK).read_bytes())
    for name in names:
        classroom.cell(notebook, name)["source"] = classroom.cell(right, name)["source"]
    (folder / TINY_NOTEBOOK).write_bytes(classroom.as_bytes(notebook))


def without_the_extension(page):
    page.route("**/lab/extensions/warpbook/**", lambda route: route.abort())


def test_a_student_starts_with_one_command_and_passes_a_check(student, browser):
    labs, address = student
    with browsing.tab(browser) as page:
        page.goto(address)
        expect(browsing.notebook(page).get_by_role("row", name="A plain lab")).to_contain_text("0 of 13")
        page.get_by_role("link", name="A plain lab").click()
        expect(page.locator(".lm-TabBar-tab.jp-mod-current")).to_contain_text(NOTEBOOK)
        lab = browsing.notebook(page)
        browsing.run_all(page)
        check = lab.locator(".jp-CodeCell", has_text='warpbook.check("double", double)')
        expect(check).to_contain_text("double fails")

        lab.locator(".cm-line", has_text="raise NotImplementedError").first.click()
        for key in ("End", "Shift+Home"):
            page.keyboard.press(key)
        page.keyboard.type("return x + x")
        for _ in ("the answer", "its check"):
            page.keyboard.press("Shift+Enter")
        expect(check).to_contain_text("double passes")
        page.keyboard.press("Control+s")
        until(lambda: "double passes" in (labs / LAB / NOTEBOOK).read_text())

        page.get_by_role("tab", name="index.ipynb").click()
        browsing.run_all(page)
        expect(browsing.notebook(page).get_by_role("row", name="A plain lab")).to_contain_text(
            re.compile("4 of 13.*negate", re.DOTALL)
        )

    printed = machines.run(labs, sys.executable, "start.py", "check", f"{LAB}/{NOTEBOOK}", status=1)
    assert "double passes" in printed and "Installing" not in printed


def test_a_cuda_cell_edits_as_cpp_and_its_lines_are_those_of_the_messages(desk, page):
    _, open_file = desk
    open_file(TINY_NOTEBOOK)
    python, kernel = browsing.cell(page, "warpbook.use"), browsing.cell(page, "%%cuda")
    expect(python.locator(".cm-lineNumbers")).to_be_visible()
    browsing.replace(page, kernel, "# mine\n\n%%cuda\n")
    page.keyboard.type("__global__ void k(float* y) {\nif (threadIdx.x < 4) {\ny[0] = oops; // it's\nint spare;")
    page.keyboard.press("Control+/")
    page.keyboard.type("\n}\n}")
    body = "    if (threadIdx.x < 4) {\n        y[0] = oops; // it's\n        // int spare;\n    }"
    typed = f"# mine\n\n%%cuda\n__global__ void k(float* y) {{\n{body}\n}}"
    assert browsing.source(kernel) == typed

    def colour(cell, text):
        return cell.locator(".cm-line").get_by_text(text).first.evaluate("each => getComputedStyle(each).color")

    assert colour(kernel, "void") == colour(kernel, "__global__") == colour(python, "import") != colour(kernel, "oops")
    assert colour(kernel, "// it's") == colour(kernel, "# mine") != colour(kernel, "oops")

    for keys in ("Control+a", "Control+/"):
        page.keyboard.press(keys)
    assert all(line.startswith("#") for line in browsing.source(kernel).splitlines() if line)
    page.keyboard.press("Control+/")
    assert browsing.source(kernel) == typed

    for each in (python, kernel):
        each.locator(".cm-line").first.click()
        page.keyboard.press("Control+Enter")
    expect(kernel.locator(".jp-OutputArea")).to_contain_text("line 6")
    number = kernel.locator(".cm-lineNumbers").get_by_text("6", exact=True).bounding_box()
    assert number["y"] == pytest.approx(kernel.locator(".cm-line", has_text="oops").bounding_box()["y"], abs=3)
    browsing.screenshots(page, "cuda-cell")

    answer = browsing.cell(page, "def scale")
    for magic, comment in (("%%cpp", "//"), ("/* a\nb */\n%%piece p", "//"), ("# %%cuda", "#"), ("%%time", "#")):
        browsing.replace(page, answer, f"{magic}\ndef scale")
        page.keyboard.press("Control+/")
        assert browsing.source(answer) == f"{magic}\n{comment} def scale"


@pytest.mark.parametrize("extension", [True, False])
def test_doing_as_update_and_reset_say_keeps_unsaved_typing(desk, tiny, page, extension):
    folder, open_file = desk
    if not extension:
        without_the_extension(page)
    solve(folder, "scale")
    lab = open_file(TINY_NOTEBOOK)
    # JupyterLab asks before it reloads a notebook that has changed since it was saved, if only in its metadata.
    page.add_locator_handler(page.get_by_role("button", name="Reload", exact=True), lambda button: button.click())
    commands = {"# first": ("update", "--from", tiny.root / "release"), "# second": ("reset", 90, "scale")}
    for typed, arguments in commands.items():
        browsing.replace(page, browsing.cell(page, "def double"), f"def double(x):  {typed}")
        said = warpbook(folder, *arguments)
        assert re.search("save.*Overwrite.*again.*Reload Notebook from Disk", said, re.DOTALL)
        page.keyboard.press("Control+s")
        with page.expect_response(lambda reply: "/checkpoints" in reply.url and reply.request.method == "POST"):
            page.get_by_role("button", name="Overwrite").click()  # a save ends with a checkpoint
        assert typed in (folder / TINY_NOTEBOOK).read_text()
        warpbook(folder, *arguments)
        browsing.menu(page, "File", "Reload Notebook from Disk")
        if arguments[0] == "update":
            expect(lab).to_contain_text("Now return twice")
        else:
            expect(browsing.cell(page, "def scale")).to_contain_text("raise NotImplementedError")
        expect(browsing.cell(page, "def double")).to_contain_text(typed)


def test_run_all_stops_in_view_and_keeps_later_points(desk, page):
    folder, open_file = desk
    solve(folder, "double", "scale", "scale-kernel")
    page.set_viewport_size({"width": 1280, "height": 600})
    open_file(TINY_NOTEBOOK)
    browsing.run_all(page)
    expect(browsing.cell(page, 'check("scale-gpu"')).to_contain_text("needs a GPU")
    browsing.replace(page, browsing.cell(page, "def double"), "def double(x):\n    raise NotImplementedError")
    browsing.run_all(page)
    expect(page.get_by_text("The run stopped at cell")).to_be_visible()
    expect(browsing.cell(page, 'check("double"').get_by_text("Run All stops here")).to_be_in_viewport()
    browsing.screenshots(page, "run-all")
    page.keyboard.press("Control+s")
    until(lambda: "double fails" in (folder / TINY_NOTEBOOK).read_text())
    assert "scale passes" not in (folder / TINY_NOTEBOOK).read_text()

    notebook = json.loads((folder / TINY_NOTEBOOK).read_bytes())
    write_index(folder)
    expect(open_file("index.ipynb").get_by_role("row", name="A tiny lab")).to_contain_text("8 of 14")
    classroom.cell(notebook, "scale")["source"] = "def scale(y, x, factor):\n    pass"
    (folder / TINY_NOTEBOOK).write_bytes(classroom.as_bytes(notebook))
    browsing.run_all(page)
    expect(browsing.notebook(page)).to_contain_text("0 of 14, and 10 are not checked")
    browsing.screenshots(page, "index")


def test_the_index_links_far_into_a_long_lab(desk, page):
    folder, open_file = desk
    lab = "03-gpu-kernels"
    path = shutil.copytree(machines.ROOT / "labs" / lab, folder / lab) / f"{lab}.ipynb"
    notebook = json.loads(path.read_bytes())
    classroom.cell(notebook, "linear")["source"] = "def linear(y, x, w, b):\n    pass"
    path.write_bytes(classroom.as_bytes(notebook))
    write_index(folder)
    open_file("index.ipynb").get_by_role("link", name="linear", exact=True).click()
    expect(page.locator(".lm-TabBar-tab.jp-mod-current")).to_contain_text(lab)
    expect(browsing.cell(page, 'warpbook.check("linear"')).to_be_in_viewport(timeout=60_000)
    browsing.screenshots(page, "lab-03")


def test_stop_during_a_kernel_is_short_and_the_next_cell_runs(desk, page):
    folder, open_file = desk
    open_file(TINY_NOTEBOOK)
    browsing.run_all(page)
    expect(browsing.cell(page, 'check("double"')).to_contain_text("double fails")
    kernel, launch = browsing.cell(page, "%%cuda"), browsing.cell(page, "def scale")
    browsing.replace(page, kernel, "%%cuda\n__global__ void spin(volatile int* y) {\n    while (*y == 0) {}\n}")
    page.keyboard.press("Control+Enter")
    program = 'spin((1,), (1,), (warpbook.cuda.zeros(1, "int32"),))'
    warm = 'spin((1,), (1,), (warpbook.cuda.asarray([1], "int32"),))'
    browsing.replace(page, launch, f'# def scale\n{warm}\nopen("started", "w").close()\n{program}')
    page.keyboard.press("Control+Enter")
    until((folder / TINY / "started").exists)
    page.wait_for_timeout(500)
    browsing.menu(page, "Kernel", "Interrupt Kernel")
    output = launch.locator(".jp-OutputArea-output")
    expect(output).to_be_visible()
    browsing.screenshots(page, "stop")
    assert len(output.inner_text().strip().splitlines()) == 2 and "spin" in output.inner_text()
    browsing.replace(page, launch, f"# def scale\n{warm}\nprint(6 * 7)")
    page.keyboard.press("Control+Enter")
    expect(output).to_have_text("42")


def test_validate_shows_the_verdict(desk, page):
    folder, open_file = desk
    solve(folder, "scale", "scale-kernel")
    notebook = json.loads((folder / TINY_NOTEBOOK).read_bytes())
    classroom.cell(notebook, "double")["source"] = "def double(x):\n    raise ValueError('<b>mine</b>')"
    (folder / TINY_NOTEBOOK).write_bytes(classroom.as_bytes(notebook))
    open_file(TINY_NOTEBOOK).get_by_role("button", name="Validate").click()
    dialog = page.locator(".jp-Dialog-content", has_text="Validation Results")
    expect(dialog).to_be_visible()
    browsing.screenshots(page, "validate")
    assert re.search("double fails.*<b>mine</b>", dialog.inner_text(), re.DOTALL)
    assert "above" not in dialog.inner_text() and 'check("scale"' not in dialog.inner_text()


def test_feedback_on_a_phone_has_its_scores_in_view(course, page):
    wrong = f"def double(x):\n    raise ValueError('{'a_long_word_' * 30}')"
    classroom.submit(course, "ann", classroom.right(double=wrong))
    classroom.grade(course)
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(course.feedback("ann", LAB).as_uri())
    browsing.screenshots(page, "feedback")
    scores = [each.bounding_box() for each in page.locator(".score").all()]
    assert len(scores) >= 10 and all(0 <= box["x"] <= 390 - box["width"] for box in scores)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_mark_entered_in_formgrader_is_exported(course, browser):
    classroom.submit(course, "sample-right", classroom.right())
    classroom.grade(course)
    with (
        browsing.tab(browser) as page,
        browsing.jupyterlab(course.root, sys.executable, "-m", "warpbook", "lab") as address,
    ):
        page.goto(address)
        browsing.menu(page, "Nbgrader", "Formgrader")
        formgrader = page.frame_locator("iframe")
        formgrader.get_by_role("link", name="Manual Grading").click()
        for column, name in (("Assignment ID", LAB), ("Notebook ID", LAB), ("Submission ID", "Submission #1")):
            formgrader.locator("table", has_text=column).get_by_role("link", name=name).click()
        expect(formgrader.locator("input#check-double")).to_have_attribute("placeholder", "4")
        expect(formgrader.locator('[id="cell-id=check-double"]').get_by_text("double passes")).to_be_visible()
        formgrader.locator("input#why").fill("1.5")
        page.keyboard.press("Tab")
        until(lambda: classroom.scores(course, "sample-right")["why"] == 1.5)

    command(course.root, "export", "--output", "grades.csv")
    (row,) = csv.DictReader((course.root / "grades.csv").read_text().splitlines())
    assert (float(row["why"]), float(row["score"])) == (1.5, 11.5)
