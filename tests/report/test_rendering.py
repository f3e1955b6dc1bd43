"""Number formats, escaping, and the structure of the rendered reports and playbook."""

import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import costkit
from costkit.report.formats import (
    escape_markdown,
    format_code_span,
    format_estimate,
    format_percent,
)
from costkit.results.record import Estimate

from samples import evaluate_table, make_noise_table, make_payments, make_three_class_problem

# Contains the syntax of HTML, Markdown, mathtext, YAML and Jinja.
NAME_WITH_MARKUP = '</script><b>x</b> | *y* `z` $a_$ "q": [l](u) {{ 1 }}'


class ParsedPage(HTMLParser):
    """The start tags, the URLs and the text of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.urls = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def parse_front_matter(markdown):
    return yaml.safe_load(markdown.split("---\n")[1])


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        (Estimate(0.61234, (0.5712, 0.6598)), "0.61 (0.57 to 0.66)"),
        (Estimate(12345.6, (9876.5, 15432.1)), "12,000 (10,000 to 15,000)"),
    ],
)
def test_format_estimate_rounds_by_interval_width(estimate, expected):
    assert format_estimate(estimate) == expected


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [
        (0, "0%"),
        (0.00042, "0.04%"),
        (0.0909, "9.1%"),
        (0.314, "31%"),
        (0.9986, "99.9%"),
        (1, "100%"),
    ],
)
def test_format_percent_keeps_decimals_only_near_zero_and_one(fraction, expected):
    assert format_percent(fraction) == expected


def test_escape_markdown_escapes_syntax_but_not_underscore_inside_word():
    assert escape_markdown("a_b | *c* <i>\n_d") == r"a_b \| \*c\* \<i\> \_d"


def test_format_code_span_lengthens_fence_for_text_with_backtick():
    assert format_code_span("a`b") == "`` a`b ``"


def test_general_checklist_matches_committed_output():
    checklist = costkit.checklist()

    committed_path = Path(__file__).parents[2] / "outputs/skill-imbalanced-data.md"
    assert checklist == committed_path.read_text()
    assert set(parse_front_matter(checklist)) == {"name", "description"}
    assert "```mermaid" in checklist


def test_playbook_shows_status_of_every_check(evaluated_directory):
    playbook = (evaluated_directory / "out/skill-imbalanced-data.md").read_text()
    checks = costkit.load_results(evaluated_directory / "out")["checks"]

    statuses = re.findall(r"^- \[[ x]\] \*\*(\w+)\*\*", playbook, re.MULTILINE)

    assert statuses == [check["status"] for check in checks]


def test_html_and_markdown_reports_have_same_elements_and_need_no_network(evaluated_directory):
    page = ParsedPage((evaluated_directory / "out/report.html").read_text())
    markdown = (evaluated_directory / "out/report.md").read_text()
    figure_paths = re.findall(r"!\[.*\]\((.*)\)", markdown)

    assert all(url.startswith("data:") for url in page.urls)
    assert page.tags.count("img") == len(figure_paths) == 11
    # Only the HTML report has the slider's table.
    assert page.tags.count("table") - 1 == markdown.count("\n| --- |")
    assert all((evaluated_directory / "out" / path).exists() for path in figure_paths)


@pytest.mark.parametrize("name", [NAME_WITH_MARKUP, "مبلغ تراکنش"])
def test_column_names_and_labels_are_escaped_in_every_page(name, tmp_path):
    frame, probabilities = make_payments(600)
    target = name + "!"
    frame[name] = probabilities
    frame[target] = frame["label"].replace("fraud", name)

    costkit.evaluate(frame, target, score=name).write(tmp_path)

    page = ParsedPage((tmp_path / "report.html").read_text())
    playbook = (tmp_path / "skill-imbalanced-data.md").read_text()
    assert "b" not in page.tags
    assert name in page.text
    assert escape_markdown(name) in (tmp_path / "report.md").read_text()
    assert name in parse_front_matter(playbook)["description"]


def test_category_with_markup_is_escaped_in_figures(tmp_path):
    category = NAME_WITH_MARKUP[9:27]  # Short enough not to be truncated.
    frame = make_payments(1500)[0][["channel", "b", "label"]].replace({"web": category})

    evaluate_table(frame, models="logistic").write(tmp_path)

    figure_text = ""
    for path in tmp_path.glob("figures/effect*"):
        figure_text += "".join(ElementTree.parse(path).getroot().itertext())
    assert category in figure_text


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        pytest.param(make_noise_table(60, prevalence=0.15), {}, id="no signal"),
        pytest.param(
            make_payments(600)[0], {"capacity": "5%", "lang": "fa"}, id="capacity in Persian"
        ),
        pytest.param(
            make_payments(600)[0], {"ratios": [1e-3, 1e7], "cost_fp": None}, id="extreme ratios"
        ),
        pytest.param(
            make_payments(600)[0], {"cost_fp": 1, "cost_fn": 0, "cost_tp": -20}, id="negative cost"
        ),
        pytest.param(
            make_three_class_problem()[0],
            {"costs": make_three_class_problem()[1]},
            id="three classes",
        ),
    ],
)
def test_report_links_every_figure_and_has_no_undefined_values(frame, options, tmp_path):
    output_directory = evaluate_table(frame, **options).write(tmp_path)

    report = (output_directory / "report.md").read_text()
    figure_count = len(list(tmp_path.glob("figures/*")))
    assert report.count("![") == figure_count > 1
    assert not re.search(r"\b(nan|inf|None)\b", report)
