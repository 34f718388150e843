"""The page in headless Chromium."""

import os
import shutil

import pytest

from tests.analysis.planted import MARKUP

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_is_quiet_offline_and_clickable(browser, flow_report, width):
    page, trouble, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    for event in ("console", "pageerror", "dialog", "popup"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(flow_report.as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    page.locator(".network a", has_text="2").first.click()
    assert page.inner_text(".panel h3 .badge") == "2"
    assert MARKUP in page.inner_text(".panel blockquote")
    assert page.locator("[data-edge]:not(.faded)").evaluate_all("all => all.map(e => e.dataset.edge)") == [
        "0-2"
    ]
    page.click(".panel .next a[href='#topic-0']")
    assert page.locator(".panel .words li").first.inner_text() == "apple"
    page.locator(".message a[href='#topic-1']").first.click()
    assert page.locator(".card:target").get_attribute("id") == "topic-1"

    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert MARKUP in page.locator(".author").all_inner_texts()
    assert [url for url in requests if not url.startswith("data:")] == [flow_report.as_uri()]
    assert not trouble
