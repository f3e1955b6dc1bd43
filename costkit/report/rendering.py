"""Rendering of the Jinja templates. Every value is escaped for the markup of its page."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from costkit.report import monitoring
from costkit.report.checks import (
    build_general_checks,
    get_most_severe_check,
    get_warnings,
    run_checks,
)
from costkit.report.commands import format_step_commands
from costkit.report.content import build_report_content
from costkit.report.costs import describe_costs
from costkit.report.evidence import (
    describe_dependences,
    describe_drift_settings,
    describe_score_columns,
)
from costkit.report.formats import (
    escape_markdown,
    format_code_span,
    quote_name,
    replace_control_characters,
)
from costkit.report.history import summarize_history
from costkit.report.messages import DEFAULT_LANGUAGE, format_message, use_language
from costkit.report.overview import build_overview
from costkit.report.tables import build_recommendation_table
from costkit.report.terminal import describe_details, describe_first_scenario
from costkit.results.evaluation import Check, Evaluation
lazy from costkit.report.figures import render_figures
lazy from costkit.report.monitoring_figure import render_monitoring_figure
lazy from costkit.report.plot_style import render_svg
lazy from costkit.results.monitoring import MonitoringFindings

type MarkupLanguage = Literal["html", "markdown"]


class _PlaybookRun(NamedTuple):
    """What the playbook of an evaluation says before its steps."""

    target: str
    table_name: str
    warnings: list[Check]
    recommendation: str
    command: str


def render_playbook(evaluation: Evaluation | None, language: str = DEFAULT_LANGUAGE) -> str:
    """Return the checklist of `evaluation` as Markdown, or the general checklist for None."""
    template = _get_environment("markdown").get_template("playbook.md.j2")
    with use_language(language):
        if evaluation is None:
            return template.render(run=None, sections=_group_by_section(build_general_checks()))

        evaluation = _translate_checks(evaluation, language)
        run = _PlaybookRun(
            target=quote_name(evaluation.data.target),
            table_name=quote_name(evaluation.data.name),
            warnings=get_warnings(evaluation),
            recommendation=" ".join(describe_first_scenario(evaluation)),
            command=evaluation.run.command,
        )
        return template.render(
            run=run,
            sections=_group_by_section(evaluation.checks),
            step_commands=format_step_commands(evaluation),
        )


def render_reports(evaluation: Evaluation, language: str = DEFAULT_LANGUAGE) -> dict[str, str]:
    """Return the text of `report.html`, `report.md` and the latter's figures, by relative path.

    Only the overview is in `language`. The other sections are in English.
    """
    with use_language(language):
        overview = build_overview(_translate_checks(evaluation, language), language)

    warnings = get_warnings(evaluation)
    if language == DEFAULT_LANGUAGE:
        # The overview already shows this check in the same language.
        overview_check = get_most_severe_check(evaluation)
        warnings = [check for check in warnings if check != overview_check]
    context = {
        "overview": overview,
        "content": build_report_content(evaluation),
        "warnings": warnings,
    }

    svgs = render_figures(evaluation)
    data_urls = {name: _encode_data_url(svg) for name, svg in svgs.items()}
    figure_paths = {name: f"figures/{name}.svg" for name in svgs}
    html = _render_report("html", context, data_urls)
    markdown = _render_report("markdown", context, figure_paths)
    markdown = re.sub(r"\n{3,}", "\n\n", markdown).strip() + "\n"

    texts_by_path = {"report.html": html, "report.md": markdown}
    for name, path in figure_paths.items():
        is_linked = f"]({path})" in markdown
        if is_linked:
            texts_by_path[path] = svgs[name]
    return texts_by_path


def preload_reports() -> None:
    """Do the work of `render_reports` that needs no evaluation: imports, fonts and templates."""
    import_module("costkit.report.figures")
    render_svg(lambda axes: None)  # The first figure loads the fonts.
    for markup in ("html", "markdown"):
        environment = _get_environment(markup)
        environment.get_template(f"{markup}.j2")
        environment.get_template("report.j2")


def render_notebook_view(evaluation: Evaluation) -> str:
    """Return the HTML fragment that a notebook shows for a result."""
    summary_sentences = [*describe_costs(evaluation), *describe_first_scenario(evaluation)]
    details = [
        *describe_details(evaluation),
        *describe_score_columns(evaluation),
        *describe_dependences(evaluation),
        *describe_drift_settings(evaluation),
        *summarize_history(evaluation),
    ]
    template = _get_environment("html").get_template("notebook.j2")
    return template.render(
        warnings=get_warnings(evaluation),
        summary=" ".join(summary_sentences),
        recommendation_table=build_recommendation_table(evaluation),
        details=details,
        reading_notes=evaluation.data.notes,
    )


def render_monitoring_page(findings: MonitoringFindings) -> str:
    """Return the text of `monitor.html`."""
    figure = render_monitoring_figure(findings)
    template = _get_environment("html").get_template("monitor.j2")
    return template.render(
        title=format_message("monitor.title", name=quote_name(findings.name)),
        verdict=monitoring.describe_verdict(findings),
        cause=monitoring.describe_cause(findings),
        evidence=monitoring.describe_evidence(findings),
        strategy=findings.strategy,
        ratio=findings.ratio,
        figure=figure,
        figure_url=_encode_data_url(figure.svg),
        slice_column=quote_name(findings.slice_column),
        slice_table=monitoring.build_slice_table(findings) if findings.slices else None,
        drift_table=monitoring.build_drift_table(findings) if findings.drift else None,
        reading_notes=findings.notes,
    )


def _render_report(
    markup: MarkupLanguage, context: Mapping[str, object], figure_urls: Mapping[str, str]
) -> str:
    environment = _get_environment(markup)
    macros = environment.get_template(f"{markup}.j2").module
    return environment.get_template("report.j2").render(context, page=macros, figures=figure_urls)


def _group_by_section(checks: Sequence[Check]) -> dict[str, list[Check]]:
    sections: dict[str, list[Check]] = {}
    for check in checks:
        sections.setdefault(check.section, []).append(check)
    return sections


def _translate_checks(evaluation: Evaluation, language: str) -> Evaluation:
    """Return `evaluation` with its checks in the current language. They are stored in English."""
    if language == DEFAULT_LANGUAGE:
        return evaluation
    return replace(evaluation, checks=run_checks(evaluation))


def _encode_data_url(svg: str) -> str:
    return "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()


@cache
def _get_environment(markup: MarkupLanguage) -> Environment:
    """Return an environment that escapes values for `markup` and raises on undefined names."""
    environment = Environment(
        loader=PackageLoader("costkit_templates", ""),
        autoescape=True,
        finalize=_escape_markdown_value if markup == "markdown" else None,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["format_message"] = format_message
    # Each filter returns Markup, because Markdown escapes do not apply in YAML or in code.
    environment.filters.update(
        to_yaml_string=lambda text: Markup(
            json.dumps(replace_control_characters(text), ensure_ascii=False)
        ),
        to_code_span=lambda text: Markup(format_code_span(text)),
        to_code_line=lambda text: Markup(replace_control_characters(text)),
    )
    return environment


def _escape_markdown_value(value: Any) -> Markup:
    """Return `value` escaped for Markdown, as Markup so that HTML autoescaping skips it."""
    if isinstance(value, Markup):
        return value
    return Markup(escape_markdown(value))
