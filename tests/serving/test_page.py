"""The page in a real browser, against the real command."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serving.conftest import MARKUP

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture
def address(folder):
    command = sys.executable, "-m", "pykeen_mixed", "serve", folder, "--port", "0", "--token", "secret"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[2]
        server.terminate()


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_the_main_journey_by_keyboard_on_a_narrow_screen(address):
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(viewport={"width": 360, "height": 700})
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("token")
        page.goto(f"{address}?#token=secret")
        page.keyboard.type("no such thing")
        expect(page.locator("#found")).to_contain_text("No entity matches")
        page.fill("#text", "")
        page.keyboard.type("=sum")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("=SUM(A1)")
        page.keyboard.press("Tab")
        page.locator("select:focus").select_option(label="=SUM(A1) → treats → ?")
        expect(page.locator("summary")).to_have_count(20)
        assert page.url == f"{address}?entity=C5&relation=treats&side=tail"

        page.reload()
        expect(page.locator("summary").first).to_contain_text("%")
        page.locator("summary").first.press("Enter")
        expect(page.locator(".path .arrow").first).to_be_visible()
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 360
        with page.expect_download() as download:
            page.get_by_text("Download as CSV").press("Enter")
        table = pd.read_csv(download.value.path())
        assert len(table) == 20 and set(table["head_name"]) == {"'=SUM(A1)"}

        name = (node := page.locator(".step .node").first).inner_text()
        node.press("Enter")
        expect(page.locator("h1")).to_have_text(name)
        page.go_back()
        expect(page.locator("summary")).to_have_count(20)
        page.goto(f"{address}?entity=nowhere")
        expect(page.get_by_role("alert")).to_contain_text("the graph has no entity")
        assert not errors and all(url.startswith((address, f"blob:{address}")) for url in requests)
