"""Opens a page in a real browser, which can reach no other address."""

import contextlib
import shutil
from pathlib import Path

import pytest


@contextlib.contextmanager
def opened(file, *, width=400):
    """Afterwards, checks that the page asked for nothing, complained of nothing and fits."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Neither chromium nor google-chrome is installed")
    from playwright.sync_api import sync_playwright

    address, requests, complaints = Path(file).resolve().as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        yield page
        assert (requests, complaints) == ([address], [])
        assert page.evaluate("document.documentElement.scrollWidth") <= width
