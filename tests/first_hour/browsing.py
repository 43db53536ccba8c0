"""JupyterLab on loopback, and Chromium to look at it."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from first_hour import machines

_QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
_ONLY_LOOPBACK = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE_MS = 240_000  # other tests load the machine


@contextmanager
def jupyterlab(folder, *command):
    """Runs a command that starts JupyterLab. Gives the address that it would open in a browser."""
    home = folder.parent
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    settings = home / ".jupyter_config_dir/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    (settings / "themes.jupyterlab-settings").write_text('{"adaptive-theme": true}')
    runtime, log = home / ".runtime", home / "jupyterlab.log"
    variables = machines.variables(home, JUPYTER_RUNTIME_DIR=str(runtime))
    with log.open("w") as output:
        server = subprocess.Popen([*command, *options], cwd=folder, env=variables, stdout=output, stderr=output)
    try:
        written = ""
        while not written.endswith("}") or json.loads(written)["port"] == 0:  # it is written again with the port
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
            written = "".join(path.read_text() for path in runtime.glob("jpserver-*.json"))
        found = json.loads(written)
        yield f"{found['url']}?token={found['token']}"
    finally:
        server.terminate()
        server.wait()


@contextmanager
def browser():
    """Chromium with a profile on disk, where it keeps JupyterLab's scripts compiled from one tab to the next."""
    sync_api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium: sudo apt install chromium")
    sync_api.expect.set_options(timeout=PATIENCE_MS)
    options = {"executable_path": program, "args": _QUIET + _ONLY_LOOPBACK, "viewport": {"width": 1280, "height": 900}}
    with (
        sync_api.sync_playwright() as playwright,
        playwright.chromium.launch_persistent_context("", **options) as context,  # "" is for a temporary profile
    ):
        context.set_default_timeout(PATIENCE_MS)
        yield context


@contextmanager
def tab(context):
    """A page that is logged in nowhere."""
    context.clear_cookies()
    with context.new_page() as page:
        try:
            yield page
        except Exception:
            print(page.url, page.locator("body").inner_text(), sep="\n")
            raise


@contextmanager
def chromium():
    with browser() as context, tab(context) as page:
        yield page


def notebook(page):
    """The one in front, once its kernel is ready."""
    panel = page.locator(".jp-NotebookPanel:not(.lm-mod-hidden)")
    panel.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]:visible").first.wait_for()
    return panel


def menu(page, name, item):
    page.get_by_role("menuitem", name=name, exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()


def run_all(page):
    """JupyterLab drops the command while a kernel is still connecting, so it is given until a cell takes it."""
    started = notebook(page).locator(".jp-InputPrompt", has_text=re.compile(r"\[[*\d]"))
    for _ in range(PATIENCE_MS // 3000):
        menu(page, "Run", "Run All Cells")
        for _ in range(30):
            if started.count():
                return
            page.wait_for_timeout(100)
    raise AssertionError("No cell ran.")


def cell(page, text):
    """The first code cell of the notebook in front that holds this text."""
    return notebook(page).locator(".jp-CodeCell", has_text=text).first


def source(cell):
    return "\n".join(cell.locator(".cm-line").all_text_contents())


def replace(page, cell, text):
    """Leaves the cursor in the cell, at its end."""
    cell.locator(".cm-line").first.click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def screenshots(page, name):
    """Light and dark, into the folder that WARPBOOK_SCREENSHOTS names, if it is set."""
    for scheme in ("dark", "light") if "WARPBOOK_SCREENSHOTS" in os.environ else ():
        page.emulate_media(color_scheme=scheme)
        page.wait_for_timeout(3000)  # JupyterLab loads the theme behind its splash screen
        page.screenshot(path=Path(os.environ["WARPBOOK_SCREENSHOTS"], f"{name}-{scheme}.png"))
