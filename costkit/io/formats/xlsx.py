"""A scan of the XML of an xlsx sheet, before calamine loads it.

calamine does not report unevaluated formulas, and reports a sheet's size only after allocating it.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple, Self
from xml.etree import ElementTree

import numpy as np

from costkit.io.limits import (
    DICTIONARY_ALLOWANCE_BYTES,
    MAX_SPARSE_SHEET_CELLS,
    check_decompressed_size,
    check_sheet_size,
)

XLSX_WORKBOOK_MEMBER = "xl/workbook.xml"

_RELATIONSHIPS_MEMBER = "xl/_rels/workbook.xml.rels"
_SHARED_STRINGS_MEMBER = "xl/sharedStrings.xml"
_BLOCK_BYTES = 8_000_000
_MIN_CELL_XML_BYTES = 20  # For a cell that refers to a shared string.
# These two match only cells with content, because an empty cell's tag is self-closing.
_CELL_COLUMN = re.compile(rb'c r="([A-Z]+)\d+"[^>/]*>')
_LAST_CELL_ROW = re.compile(rb'.*c r="[A-Z]+(?P<row>\d+)"[^>/]*>', re.DOTALL)
_SHARED_STRING_INDEX = re.compile(rb' t="s"[^>]*>\s*<[\w:]*v>(\d+)')
_FORMULA_CELL = re.compile(
    rb'c r="(?P<column>[A-Z]+)(?P<row>\d+)"(?P<attributes>[^>/]*)>'
    rb"\s*<[\w:]*f\b(?:[^>]*/>|[^<]*<[^>]*>)"
    rb"\s*(?:<[\w:]*v>(?P<value>[^<]*))?"
)


class CellReference(NamedTuple):
    """The address of a cell, such as "B3", with its 1-based row and column numbers."""

    address: str
    row_number: int
    column_number: int

    @classmethod
    def from_match(cls, match: re.Match[bytes]) -> Self:
        """Build the reference from a match with the groups "column" and "row"."""
        column_letters, row_digits = match.group("column", "row")
        address = (column_letters + row_digits).decode()
        return cls(address, int(row_digits), _parse_column_letters(column_letters))


@dataclass
class _FormulaCells:
    """The formula cells of a sheet, classified by their cached value."""

    without_value: list[CellReference] = field(default_factory=list)
    with_zero_value: list[CellReference] = field(default_factory=list)
    has_other_values: bool = False

    def scan_block(self, block: bytes) -> None:
        if b"f>" not in block:
            return
        for match in _FORMULA_CELL.finditer(block):
            # The result of a string formula may legitimately be empty.
            is_string = b't="str"' in match["attributes"]
            if match["value"] == b"0":
                self.with_zero_value.append(CellReference.from_match(match))
            elif match["value"] or is_string:
                self.has_other_values = True
            else:
                self.without_value.append(CellReference.from_match(match))


def scan_sheet(archive: zipfile.ZipFile, sheet_name: str) -> list[CellReference]:
    """Check the size limits of a sheet, and return the cells whose formula was never evaluated."""
    workbook_xml = archive.read(XLSX_WORKBOOK_MEMBER)
    member = archive.getinfo(_find_sheet_member(archive, workbook_xml, sheet_name))

    # Shared strings are summed only if their worst-case total could exceed the allowance.
    string_lengths = _read_shared_string_lengths(archive)
    max_string_bytes = string_lengths.max() * member.file_size / _MIN_CELL_XML_BYTES
    must_count_strings = max_string_bytes > DICTIONARY_ALLOWANCE_BYTES

    column_letters = {b"A"}
    row_count = 0
    string_bytes = 0
    formulas = _FormulaCells()
    with archive.open(member) as sheet_xml:
        for block in _iter_row_blocks(sheet_xml):
            column_letters.update(_CELL_COLUMN.findall(block))
            if last_cell := _LAST_CELL_ROW.match(block):
                row_count = int(last_cell["row"])
            if must_count_strings:
                string_indices = np.array(_SHARED_STRING_INDEX.findall(block), int)
                string_bytes += int(string_lengths.take(string_indices, mode="clip").sum())
            formulas.scan_block(block)

    cell_count = row_count * max(map(_parse_column_letters, column_letters))
    check_sheet_size(cell_count)
    is_sparse = cell_count > member.file_size  # Less than one byte of XML per cell.
    if is_sparse:
        check_sheet_size(cell_count, MAX_SPARSE_SHEET_CELLS)
    check_decompressed_size(string_bytes, member.compress_size, DICTIONARY_ALLOWANCE_BYTES)

    # Some libraries cache 0 for every formula, and request a recalculation on opening.
    if b"fullCalcOnLoad" in workbook_xml and not formulas.has_other_values:
        return formulas.without_value + formulas.with_zero_value
    return formulas.without_value


def _find_sheet_member(archive: zipfile.ZipFile, workbook_xml: bytes, sheet_name: str) -> str:
    """Return the path in `archive` of the XML of the sheet `sheet_name`."""
    sheets = ElementTree.fromstring(workbook_xml).iterfind(".//{*}sheet")
    sheet = next(element for element in sheets if element.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))

    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_MEMBER))
    relationship = next(
        element for element in relationships if element.get("Id") == relationship_id
    )
    # The target is either absolute or relative to the "xl" directory.
    absolute_path = posixpath.normpath(posixpath.join("/xl", relationship.attrib["Target"]))
    return absolute_path.removeprefix("/")


def _read_shared_string_lengths(archive: zipfile.ZipFile) -> np.ndarray:
    """Return the length in bytes of each shared string, including its markup."""
    strings_xml = b""
    if _SHARED_STRINGS_MEMBER in archive.namelist():
        strings_xml = archive.read(_SHARED_STRINGS_MEMBER)
    return np.array([len(item) for item in re.split(rb"</[\w:]*si>", strings_xml)])


def _iter_row_blocks(sheet_xml: IO[bytes]) -> Iterator[bytes]:
    """Yield `sheet_xml` in blocks that end at a row boundary."""
    remainder = b""
    while block := sheet_xml.read(_BLOCK_BYTES):
        complete_rows, _, remainder = (remainder + block).rpartition(b"row>")
        yield complete_rows


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based column number: 1 for "A", 27 for "AA"."""
    column_number = 0
    for letter in letters:
        column_number = 26 * column_number + (letter - ord("A") + 1)
    return column_number
