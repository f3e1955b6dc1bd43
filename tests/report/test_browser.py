"""Each kind of report in Chromium: on a desktop, on a phone and in print."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import costkit

from drifting_tables import make_rotating_relation
from samples import evaluate_table, make_noise_table, make_payments

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
AXE_PATH = Path(__file__).parent / "node_modules/axe-core/axe.min.js"
pytestmark = pytest.mark.skipif(not CHROMIUM_PATH, reason="needs Chromium")

PHONE_WIDTH = 390
DESKTOP_WIDTH = 1200
VIEWPORT_HEIGHT = 800

FRAME = make_payments(1500)[0]
DRIFTING_FRAME = make_rotating_relation(np.random.default_rng(0)).table.drop(columns="p")
THREE_ACTION_COSTS = {
    "fraud": {"go": 60, "look": 4, "stop": 0},
    "ok": {"go": 0, "look": 3, "stop": 15},
}
# The table and the options of each report but "default", which the `evaluated` fixture provides.
EVALUATION_INPUTS = {
    "capacity": (FRAME, {"capacity": "5%", "ratios": 20, "segment": "channel"}),
    "three actions": (FRAME, {"costs": THREE_ACTION_COSTS}),
    "leak": (FRAME.assign(loss=FRAME["amount"] * (FRAME["label"] == "fraud")), {}),
    "no signal": (make_noise_table(600), {}),
    "drift": (DRIFTING_FRAME, {"ratios": 10}),
    "Persian": (FRAME.rename(columns={"a": "میزان‌خرید"}), {"lang": "fa"}),
}
# Each report's overview must contain one of these.
EXPECTED_PHRASES = {
    "default": ["above 9.1%"],
    "capacity": ["up to 5%", "above"],
    "three actions": ["“go”, “look” or “stop”"],
    "leak": ["--drop loss"],
    "no signal": ["Use no model"],
    "drift": ["Retrain at least every"],
    "Persian": ["علامت بزنید"],
}
REPORT_NAMES = ["default", *EVALUATION_INPUTS]

EXPAND_DETAILS_SCRIPT = """(selector) => {
  for (const details of document.querySelectorAll(selector)) details.open = true;
}"""
COUNT_CLIPPED_ELEMENTS_SCRIPT = """[...document.querySelectorAll('main *')].filter((element) => {
  const { left, right, width } = element.getBoundingClientRect();
  return width && (left < 0 || right > innerWidth);
}).length"""


@pytest.fixture(scope="module")
def output_directories(evaluated_directory, tmp_path_factory):
    """The directory of each report, by name. The default one also has a monitoring page."""
    default_directory = tmp_path_factory.mktemp("default") / "out"
    shutil.copytree(evaluated_directory / "out", default_directory)
    new_frame = make_payments(3000, seed=1)[0]
    costkit.monitor(default_directory, new_frame, by="channel").write(default_directory)

    directories = {"default": default_directory}
    for name, (frame, options) in EVALUATION_INPUTS.items():
        result = evaluate_table(frame, models="logistic", **options)
        directories[name] = result.write(tmp_path_factory.mktemp("report"))
    return directories


@pytest.fixture(scope="module")
def browser():
    offline_arguments = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=offline_arguments)


@pytest.fixture
def page_loader(browser, output_directories):
    """A function that opens a file of the named report in a new browser page."""

    def load_page(name, width=DESKTOP_WIDTH, filename="report.html", **page_options):
        viewport = {"width": width, "height": VIEWPORT_HEIGHT}
        page = browser.new_page(viewport=viewport, **page_options)
        page.goto((output_directories[name] / filename).as_uri())
        return page

    yield load_page
    for context in browser.contexts:
        context.close()


def assert_explorer_matches_slider(page, output_directory):
    sweep = costkit.Result.load(output_directory).evaluation.sweep
    recommendation = sweep[int(page.input_value("#ratio-slider"))]
    expected_counts = [f"{count:,.0f}" for row in recommendation.actions_by_label for count in row]

    assert page.inner_text("#ratio-name") == recommendation.name
    assert page.locator("#ratio-explorer td + td").all_inner_texts() == expected_counts


@pytest.mark.parametrize("name", REPORT_NAMES)
@pytest.mark.parametrize("width", [PHONE_WIDTH, DESKTOP_WIDTH])
def test_overview_fits_first_screen_without_javascript(page_loader, name, width):
    page = page_loader(name, width, java_script_enabled=False)

    text = page.inner_text("header")
    last_item_box = page.locator("header dd").last.bounding_box()
    assert any(phrase in text for phrase in EXPECTED_PHRASES[name])
    assert not any(identifier in text for identifier in ("expected-cost", "/none", " tie"))
    assert "costkit " in text
    assert last_item_box["y"] + last_item_box["height"] < VIEWPORT_HEIGHT
    assert page.get_attribute("header", "dir") == ("rtl" if name == "Persian" else "ltr")


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_no_element_is_clipped_at_phone_width(page_loader, name):
    page = page_loader(name, PHONE_WIDTH)

    page.evaluate(EXPAND_DETAILS_SCRIPT, "details")

    assert page.evaluate(COUNT_CLIPPED_ELEMENTS_SCRIPT) == 0


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_printed_report_has_no_page_that_ends_in_heading(page_loader, name):
    page = page_loader(name)
    headings = set(page.locator("h2, h3, summary").all_text_contents())

    pdf = PdfReader(io.BytesIO(page.pdf(format="A4")))

    page_texts = [pdf_page.extract_text().strip() for pdf_page in pdf.pages]
    last_lines = {text.splitlines()[-1] for text in page_texts if text}
    assert not last_lines & headings
    assert "SHA-256" in page_texts[-1]
    assert "Try another cost" not in "".join(page_texts)


@pytest.mark.skipif(not AXE_PATH.exists(), reason="needs npm install in this directory")
@pytest.mark.parametrize(
    ("name", "filename", "width", "color_scheme"),
    [
        *((name, "report.html", DESKTOP_WIDTH, "light") for name in REPORT_NAMES),
        ("default", "report.html", PHONE_WIDTH, "dark"),
        ("default", "monitor.html", DESKTOP_WIDTH, "light"),
        ("default", "monitor.html", PHONE_WIDTH, "dark"),
    ],
)
def test_accessibility_scan_finds_no_serious_violation(
    page_loader, name, filename, width, color_scheme
):
    page = page_loader(name, width, filename, color_scheme=color_scheme)
    page.evaluate(EXPAND_DETAILS_SCRIPT, "section > details")
    page.add_script_tag(path=AXE_PATH)

    violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]

    serious_violations = [
        violation["id"]
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
    assert serious_violations == []


@pytest.mark.parametrize("name", ["default", "three actions"])
def test_slider_updates_explorer_by_keyboard_and_after_back_navigation(
    page_loader, output_directories, name
):
    page = page_loader(name)
    initial_ratio = page.inner_text("#ratio-name")

    page.keyboard.press("Tab")
    for _ in range(5):
        page.keyboard.press("ArrowRight")

    assert page.inner_text("#ratio-name") != initial_ratio
    assert_explorer_matches_slider(page, output_directories[name])

    page.goto("about:blank")
    page.go_back()

    assert_explorer_matches_slider(page, output_directories[name])
