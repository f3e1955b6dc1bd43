"""The manifest of a directory of real tables.

The directory holds NAME.csv.gz files and a manifest.json. The manifest lists each table's `name`,
`target`, `positive` label and columns to `drop`.
"""

import json
from pathlib import Path
from typing import NamedTuple


class RealTable(NamedTuple):
    name: str
    path: Path
    target: str
    positive_label: str
    dropped_columns: list[str]


def list_binary_tables(directory):
    """Return the manifest's tables that have two labels and no per-row costs."""
    entries = json.loads((directory / "manifest.json").read_text())
    tables = []
    for entry in entries:
        if entry["positive"] and not entry.get("row_costs"):
            name = entry["name"]
            path = directory / f"{name}.csv.gz"
            tables.append(RealTable(name, path, entry["target"], entry["positive"], entry["drop"]))
    return tables
