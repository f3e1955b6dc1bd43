"""The generator of `reference.md` from the public docstrings. `make sample` runs it."""

import inspect
import re
from functools import cached_property
from pathlib import Path
from textwrap import dedent
from types import FunctionType

from numpydoc.docscrape import NumpyDocString

import costkit

INTRODUCTION = """\
# API reference

Generated from the docstrings. [The library](library.md) shows how the parts work together."""

# A line that starts with a prompt, and the non-empty lines that follow it.
DOCTEST_PATTERN = re.compile(r"^>>>.*(\n.+)*", re.MULTILINE)


def format_signature(name, value):
    """Return the signature as inline code, or "" for an exception or a property.

    Annotations are omitted, because the table of parameters describes the types.
    """
    is_exception = isinstance(value, type) and issubclass(value, Exception)
    if is_exception or not callable(value):
        return ""

    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def format_table(title, parameters):
    """Return a Markdown table of one numpydoc section, or "" if the section is empty."""
    if not parameters:
        return ""

    lines = [f"| {title} | | |", "| --- | --- | --- |"]
    for parameter in parameters:
        cells = (parameter.name, parameter.type, " ".join(parameter.desc))
        escaped_cells = [cell.replace("|", "\\|") for cell in cells]
        lines.append(f"| {' | '.join(escaped_cells)} |")
    return "\n".join(lines)


def format_examples(lines):
    """Return the Examples section with each doctest in a code fence."""
    text = dedent("\n".join(lines))
    return DOCTEST_PATTERN.sub(r"```pycon\n\g<0>\n```", text)


def format_entry(name, value, heading_level):
    """Return the Markdown blocks that document one object. Some may be empty."""
    docstring = NumpyDocString(inspect.getdoc(value) or "")
    blocks = [f"{'#' * heading_level} `{name}`", format_signature(name, value)]
    for section in ("Summary", "Extended Summary"):
        blocks.append("\n".join(docstring[section]))
    for section in ("Parameters", "Attributes", "Returns"):
        blocks.append(format_table(section, docstring[section]))
    blocks.append(format_examples(docstring["Examples"]))
    return blocks


def find_documented_members(cls, public_objects):
    """Return the public methods and properties of `cls` that have a docstring, by name.

    Members that are inherited from another library, or from a base class with its own entry among
    `public_objects`, are omitted.
    """
    members = {}
    for base in cls.__mro__:
        has_separate_entry = base is not cls and base in public_objects
        if has_separate_entry or not base.__module__.startswith("costkit"):
            continue
        for name, member in vars(base).items():
            is_code = isinstance(member, FunctionType | classmethod | property | cached_property)
            if is_code and not name.startswith("_") and member.__doc__:
                members[name] = getattr(cls, name)
    return members


def format_module(module):
    """Return the Markdown blocks for the functions and classes in `module.__all__`."""
    exports = {name: getattr(module, name) for name in sorted(module.__all__)}
    public_objects = {name: value for name, value in exports.items() if callable(value)}

    blocks = [f"## `{module.__name__}`"]
    for name, value in public_objects.items():
        blocks += format_entry(name, value, heading_level=3)
        if not isinstance(value, type):
            continue
        members = find_documented_members(value, public_objects.values())
        for member_name, member in members.items():
            blocks += format_entry(f"{name}.{member_name}", member, heading_level=4)
    return blocks


def build_reference():
    """Return the text of `reference.md`."""
    blocks = [INTRODUCTION, *format_module(costkit), *format_module(costkit.sampling)]
    return "\n\n".join(block for block in blocks if block) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(build_reference(), encoding="utf-8")
