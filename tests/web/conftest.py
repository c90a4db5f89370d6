"""The page, in Chromium, against a real server. A console error or a request to another host fails a test."""

import os
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from memory_rag.testing import ScriptedModel
from tests.serve.conftest import serve, served, shop, streaming, token_of  # noqa: F401

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("MEMORY_RAG_TEST_BROWSER") else pytest.skip)("There is no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, notes, serve):  # noqa: F811  (with these, the pages close before their servers and stores do)
    """Opens a view. `refusals` are the statuses that the test provokes, which the browser logs as errors."""
    contexts, faults = [], []

    def opened(server, view="", *, who="admin", refusals=(), **options):
        def logged(message):
            if message.type == "error" and not any(f"status of {status}" in message.text for status in refusals):
                faults.append(message.text)

        contexts.append(context := browser.new_context(**options))
        if who:
            context.add_init_script(f"sessionStorage.setItem('memory-rag token', '{token_of(who)}')")
        page = context.new_page()
        page.on("console", logged)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: server.url in request.url or faults.append(request.url))
        page.goto(f"{server.url}/#/{view}")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def server(serve, notes):  # noqa: F811
    return serve(store=notes)


@pytest.fixture(params=[False, True], ids=["no model", "scripted"])
def has_model(request):
    return request.param


@pytest.fixture
def answering(serve, notes, has_model):  # noqa: F811
    """Starts a server. The test runs twice: with no model, and with one that gives these replies."""
    return lambda *replies: serve(ScriptedModel(*replies) if has_model else None, store=notes)


@pytest.fixture
def accessible():
    def check(page):
        assert [(one["id"], one["nodes"][0]["html"]) for one in Axe().run(page).response["violations"]] == []
        assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")

    return check
