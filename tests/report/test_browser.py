"""The page in headless Chromium."""

import os
import shutil

import polars as pl
import pytest
from defusedxml import ElementTree

from tests.analysis.planted import MARKUP

playwright = pytest.importorskip("playwright.sync_api")
axe = pytest.importorskip("axe_playwright_python.sync_playwright")
CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
OPEN_ALL = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
CUT_OFF = """[...document.querySelectorAll('main *')]
    .filter(part => !part.closest('svg, .wide thead') && part.getBoundingClientRect().right > innerWidth + 1
        && !part.closest('.scroll:has(img)'))
    .map(part => part.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, forum_report):
    """Opens a page, which must raise no error, open no dialog and load nothing but itself."""
    trouble, pages = [], []

    def open_page(path=forum_report, address="", width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.set_default_timeout(10_000)
        for event in ("console", "pageerror", "dialog", "popup"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda sent: sent.url.startswith(("data:", path.as_uri())) or trouble.append(sent))
        page.goto(path.as_uri() + address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


def shown(page):
    return page.locator(".explorer .card:visible").evaluate_all("cards => cards.map(card => card.id)")


def listed(page):
    return page.locator(".list tbody tr:visible i").all_inner_texts()


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_meets_wcag_aa_and_fits_the_screen(opened, width):
    page = opened(width=width)
    page.evaluate(OPEN_ALL)
    options = {"resultTypes": ["violations"], "rules": {"target-size": {"enabled": True}}}
    found = axe.Axe().run(page, options=options).response["violations"]
    assert [(one["id"], one["nodes"][0]["html"]) for one in found] == []
    assert page.evaluate(CUT_OFF) == []


def test_topics_are_searched_sorted_and_have_addresses_that_back_returns_to(opened):
    page = opened(address="#topic-0")
    assert shown(page) == ["topic-0"] and listed(page) == ["2", "1", "0", "3"]
    page.select_option("#sort", "growth")
    assert listed(page)[-1] == "2"
    page.fill("#search", "B19")  # the rarest word of its topic, and in none of its lists
    assert listed(page) == ["1"]
    page.press("#search", "Enter")
    assert shown(page) == ["topic-1"] and page.url.endswith("#topic-1")
    page.fill("#search", "zebra")
    assert listed(page) == [] and "not among the model’s words" in page.inner_text("#found")
    page.go_back()
    assert shown(page) == ["topic-0"]

    page.click("#topic-0 button[data-order=lift]")
    assert page.locator("#topic-0 .words .block:visible").get_attribute("data-order") == "lift"
    said = page.locator("#topic-0 .said").first
    before = said.bounding_box()["height"]
    page.locator("#topic-0 .more").first.click()
    assert said.bounding_box()["height"] > 2 * before


def test_the_keyboard_reaches_any_card_in_a_few_steps(opened):
    page, stops = opened(), 0
    while not page.evaluate("document.activeElement.matches('.list tbody a')"):
        page.keyboard.press("Tab")
        assert (stops := stops + 1) <= 14
    for key in ("End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert shown(page) == [page.evaluate("document.activeElement.id")] == ["topic-0"]


def test_the_network_stays_still_on_a_click_and_back_undoes_it(opened):
    page = opened(address="#flow")
    node = page.locator(".ribbons a[data-node='1']")
    before = node.bounding_box()
    node.click()
    assert node.bounding_box() == before and page.locator(".ribbons path:not(.faded)").count() == 1
    assert "What follows it" in page.inner_text(".network .panes")
    page.go_back()
    assert "The commonest changes" in page.inner_text(".network .panes")


def test_an_author_is_looked_up_and_markup_stays_text(opened, markup_report):
    page = opened(markup_report)
    page.fill("#author", "ONERROR")
    (row,) = page.locator("#authors tbody tr").all()
    assert row.locator("td").all_inner_texts()[:2] == [MARKUP, "2"]
    page.fill("#search", "<img")
    page.press("#search", "Enter")
    assert shown(page) == ["topic-2"] and MARKUP in page.inner_text("#topic-2 .said")
    assert MARKUP in page.inner_text("#found") and not page.locator("[onerror]").count()


def test_tables_and_figures_can_be_saved(opened):
    page = opened()

    def saved(selector):
        with page.expect_download() as download:
            page.locator(selector).first.click()
        return download.value.path()

    assert pl.read_csv(saved(".list a[download]"))["topic"].to_list() == [2, 1, 0, 3]
    for block, part in {".list": "rect", ".shown .block:has(.trend)": "polyline", ".network": "path"}.items():
        figure = ElementTree.parse(saved(f"{block} button[data-svg]"))
        assert figure.findall(f".//{{*}}{part}")[-1].get("fill") in ("rgb(107, 147, 220)", "none")
        assert "c0 c1 c2" in "".join(figure.getroot().itertext())


def test_print_and_a_browser_without_scripts_lose_nothing(opened):
    bare, page = opened(java_script_enabled=False), opened(width=690)
    page.emulate_media(media="print")
    for view in (bare, page):
        assert view.locator(".explorer .card:visible").count() == 4
        assert view.locator("#topic-0 .words table:visible").count() == 3
        assert view.locator("#topic-0 table[aria-label$='What follows it']").is_visible()
    assert page.locator("table:not(:visible):not(.extra *)").count() == 0 and page.evaluate(CUT_OFF) == []
    assert page.locator(".said").evaluate_all(
        "all => all.every(text => text.scrollHeight <= text.clientHeight)"
    )
