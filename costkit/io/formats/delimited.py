"""A reader for delimited text, which detects the separator and the header from the first lines."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TextIO

from costkit.io.formats.delimited_parser import DelimitedParser
from costkit.io.formats.header import HeaderSniffer, Record, compute_sample_line_count
from costkit.io.formats.non_data_rows import drop_non_data_rows
from costkit.io.limits import MAX_LINE_LENGTH
from costkit.io.lines import BLOCK_SIZE, iter_text_blocks
from costkit.io.options import SEPARATOR_NAMES, ReadOptions
from costkit.io.raw import RawTable

# For a single column. The parsers require a separator, and text does not contain this character.
_NO_SEPARATOR = "\x1f"
# Excel's optional first line, such as "sep=;".
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(?P<separator>[\t !#-~])"?[,;\s]*', re.IGNORECASE)


def open_delimited(
    stream: TextIO, requested_columns: Sequence[str], options: ReadOptions, notes: list[str]
) -> RawTable:
    """Open CSV or similar text as a `RawTable`."""
    text_blocks = iter_text_blocks(stream, BLOCK_SIZE)
    first_block = next(text_blocks, "")
    first_block_lines = io.StringIO(first_block, newline="")
    sample_lines = list(islice(first_block_lines, compute_sample_line_count(options)))

    separator, sniffer = _detect_separator(sample_lines, requested_columns, options)
    notes.append(
        f"Read as {stream.encoding} text with {_describe_separator(separator)} separators."
    )
    header = sniffer.detect_header("line", notes)

    skip_initial_space = _has_space_after_separators(sample_lines, separator)
    parser = DelimitedParser(header, separator, skip_initial_space, options)
    preamble_lines = sample_lines[: header.first_data_line - 1]
    header_text = "".join(preamble_lines[header.line_number - 1 :])
    parser.check_quotes(header_text.encode(), header.line_number)

    data_offset = sum(map(len, preamble_lines))
    batches = parser.iter_batches(chain([first_block[data_offset:]], text_blocks))
    return RawTable(
        header.names,
        drop_non_data_rows(batches, "line", options, notes),
        location_unit="line",
        header_line=header.line_number,
        separator=separator,
    )


def _detect_separator(
    lines: list[str], requested_columns: Sequence[str], options: ReadOptions
) -> tuple[str, HeaderSniffer]:
    """Return the separator with the best `HeaderScore` on `lines`, and its sniffer."""
    allowed_separators = list(SEPARATOR_NAMES)
    declaration = _SEPARATOR_DECLARATION.fullmatch(lines[0]) if lines else None
    if declaration:
        allowed_separators = [declaration["separator"]]
        lines = ["\n", *lines[1:]]  # An empty line preserves the line numbers.
    if options.separator:
        allowed_separators = [options.separator]

    def build_sniffer(separator: str) -> HeaderSniffer:
        return HeaderSniffer(list(_iter_records(lines, separator)), requested_columns, options)

    candidates = _select_candidate_separators(lines, allowed_separators)
    sniffers = {candidate: build_sniffer(candidate) for candidate in candidates}
    best_separator = max(sniffers, key=lambda candidate: sniffers[candidate].compute_score())

    if len(allowed_separators) > 1 and sniffers[best_separator].is_single_text_column:
        return _NO_SEPARATOR, build_sniffer(_NO_SEPARATOR)
    return best_separator, sniffers[best_separator]


def _select_candidate_separators(lines: list[str], allowed_separators: list[str]) -> list[str]:
    """Return the `allowed_separators` that occur in `lines`, or else the last of them."""
    candidates = [
        separator for separator in allowed_separators if any(separator in line for line in lines)
    ]
    if candidates == [","]:
        return [",", ";"]  # The commas may be the decimal marks of a single column.
    return candidates or allowed_separators[-1:]


def _describe_separator(separator: str) -> str:
    if separator == _NO_SEPARATOR:
        return "no"
    return SEPARATOR_NAMES.get(separator, repr(separator))


def _iter_records(lines: list[str], separator: str) -> Iterator[Record]:
    """Split `lines` with the csv module, which unlike pyarrow accepts rows of any width."""
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_SIZE + MAX_LINE_LENGTH))
    has_quotes = any('"' in line for line in lines)
    skip_initial_space = has_quotes and _has_space_after_separators(lines, separator)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=skip_initial_space)

    first_line = 1
    for cells in reader:
        yield Record(first_line, reader.line_num, cells)
        first_line = reader.line_num + 1


def _has_space_after_separators(lines: list[str], separator: str) -> bool:
    """Return whether a space follows most separators, and so also precedes opening quotes."""
    text = "".join(lines)
    return text.count(separator + " ") > 0.75 * text.count(separator)
