"""Iteration over a text stream by block or by line, with a limit on the line length."""

import io
from collections.abc import Iterator
from typing import TextIO

from costkit.errors import InputError
from costkit.io.limits import MAX_LINE_LENGTH
from costkit.io.options import ReadOptions

BYTE_ORDER_MARK = "\ufeff"
BLOCK_SIZE = 4_000_000  # In characters.


def iter_text_blocks(stream: TextIO, block_size: int) -> Iterator[str]:
    """Yield `stream` from its start in blocks of whole lines, without a byte-order mark.

    Each block has `block_size` characters plus the remainder of its last line.
    """
    stream.seek(0)
    is_first_block = True
    while block := stream.read(block_size):
        line_remainder = stream.readline(MAX_LINE_LENGTH)
        if len(line_remainder) == MAX_LINE_LENGTH:
            raise InputError(
                f"A line is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                "Check that the file is a table with one row on each line."
            )
        if is_first_block:
            block = block.removeprefix(BYTE_ORDER_MARK)
            is_first_block = False
        yield block + line_remainder


def iter_numbered_lines(stream: TextIO, options: ReadOptions) -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and stripped text of each line that is not empty or skipped."""
    line_number = 0
    for block in iter_text_blocks(stream, BLOCK_SIZE):
        for line in io.StringIO(block, newline=""):
            line_number += 1
            stripped_line = line.strip()
            if stripped_line and line_number not in options.skip_lines:
                yield line_number, stripped_line
    options.check_skip_lines(line_number)
