import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.services import PATIENCE_S

expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="session")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "these tests need chromium on the PATH, or the path of Chromium or Chrome in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, site):
    """The test fails if the page throws, breaks its policy, opens an alert or asks for anything of another origin."""
    faults, requested = [], []
    with browser.new_context(viewport={"width": 1440, "height": 1000}, color_scheme="light") as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        context.on("request", lambda request: requested.append(request.url))
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.text.startswith("Failed to load resource") or faults.append(line.text))
        page.goto(site.url)
        yield page
    assert faults == []
    assert {url.startswith(f"{site.url}/") for url in requested} == {True}
