"""An instructor opens a lab's source in `warpbook lab`, runs it, edits it and saves it."""

import re
import sys

import pytest

from course.classroom import files_under
from first_hour import browsing
from warpbook.course.setup.create import create_course

expect = pytest.importorskip("playwright.sync_api").expect
LAB = "01-cpu-inference"


def save(page, edit):
    """Return the server's response. An automatic save from before the edit does not count."""
    with page.expect_response(lambda each: each.request.method == "PUT" and edit in each.request.post_data) as saving:
        page.keyboard.press("Control+s")
    return saving.value


def test_a_save_changes_only_what_was_edited(tmp_path):
    course = create_course(tmp_path / "course")
    folder, command = course.solutions / LAB, (sys.executable, "-m", "warpbook", "lab")
    before = files_under(folder)

    def files():
        return {name: data for name, data in files_under(folder).items() if not name.startswith((".ipynb_", "__py"))}

    with browsing.chromium() as page, browsing.jupyterlab(course.root, *command) as address:
        page.route("**/api/contents/**", lambda route: route.continue_())  # or `save` would see no request's body
        page.goto(address.replace("?", f"lab/tree/solutions/{LAB}?"))
        page.locator(".jp-DirListing-itemText", has_text=f"{LAB}.md").dblclick()
        setup = browsing.cell(page, "warpbook.use")
        setup.scroll_into_view_if_needed()
        setup.locator(".cm-line").first.click()
        page.keyboard.press("Control+End")
        page.keyboard.insert_text("\nprint(6 * 7)")
        expect(setup).to_contain_text("print(6 * 7)")
        for _ in range(browsing.PATIENCE_MS // 500):  # JupyterLab drops the command while the kernel is connecting
            page.keyboard.press("Control+Enter")
            page.wait_for_timeout(500)
            if setup.locator(".jp-InputPrompt", has_text=re.compile(r"\[[*\d]")).count():
                break
        expect(setup.locator(".jp-OutputArea-output")).to_have_text("42")
        assert save(page, "print(6 * 7)").ok
        use = f'warpbook.use("{LAB}")'.encode()
        lesson = before[f"{LAB}.md"].replace(use, use + b"\nprint(6 * 7)")
        assert files() == before | {f"{LAB}.md": lesson} != before

        page.get_by_role("tab", name="Create Assignment").click()
        points = page.locator(".nbgrader-CellPoints input:visible").first
        was = points.input_value()
        expect(page.locator(".jp-Dialog")).to_have_count(0)  # as of an outdated schema
        points.fill("77")
        points.blur()
        assert save(page, '"points":77').ok
        browsing.screenshots(page, "authoring")
        assert files()[f"{LAB}.md"].decode() == lesson.decode().replace(f"points: {was}", "points: 77", 1)
