"""Opening any source as a `RawTable`. A file's format is detected by content, not by suffix.

A source is a file, a DataFrame, or a directory whose data files ("parts") form one table.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

lazy import pandas as pd

from costkit.errors import InputError
from costkit.frames import is_non_pandas_data
from costkit.io.compression import decompress_file
from costkit.io.directories import PartFile, is_directory_source, list_parts, open_parts
from costkit.io.files import decode_file, get_code_page, has_signature, open_file
from costkit.io.formats.arff import open_arff
from costkit.io.formats.arrow import open_feather, open_frame, open_parquet
from costkit.io.formats.delimited import open_delimited
from costkit.io.formats.json_lines import open_json_lines
from costkit.io.formats.unsupported import reject_unsupported_format
from costkit.io.formats.workbook import is_workbook, open_workbook
from costkit.io.lines import BYTE_ORDER_MARK
from costkit.io.options import ReadOptions
from costkit.io.raw import RawTable
from costkit.text import clean_text, format_noun_count

type Source = str | Path | pd.DataFrame  # Or a table of another DataFrame library.


class _Format(NamedTuple):
    """A supported input format."""

    name: str
    # Takes the content, the requested column names, the options and a list to append notes to.
    open_content: Callable[[Any, Sequence[str], ReadOptions, list[str]], RawTable]
    supported_options: tuple[str, ...] = ()  # A subset of `_FORMAT_SPECIFIC_OPTIONS`.


# Fields of `ReadOptions`. `totals` is "skip" or "keep", for a row of column totals.
_LAYOUT_OPTIONS = ("header_line", "no_header", "totals")
_FORMAT_SPECIFIC_OPTIONS = ("encoding", "separator", *_LAYOUT_OPTIONS, "sheet")

_DELIMITED = _Format("delimited text", open_delimited, ("encoding", "separator", *_LAYOUT_OPTIONS))
_WORKBOOK = _Format("a workbook", open_workbook, ("sheet", *_LAYOUT_OPTIONS))
_DATAFRAME = _Format("a DataFrame", open_frame)
_BINARY_FORMAT_BY_SIGNATURE = {
    # The magic number, then the first byte of a Thrift page header, which text would not have.
    rb"PAR1\x15": _Format("Parquet", open_parquet),
    # The padded magic number of an Arrow IPC file, or the continuation marker of an IPC stream.
    rb"ARROW1\0\0|\xff{4}": _Format("Feather", open_feather),
}
_TEXT_FORMAT_BY_SIGNATURE = {
    # Any number of "%" comment lines, then @relation or @attribute in any case.
    r"(\s*+%.*+)*+\s*@(?i:relation|attribute)\s": _Format("ARFF", open_arff, ("encoding",)),
    # A first line that is a whole object, or that opens one and runs to the end of the prefix.
    r'\s*\{\s*".*\}\s*$|\s*\{".*\Z': _Format("JSON Lines", open_json_lines, ("encoding",)),
}
_BINARY_PREFIX_BYTES = 512  # One tar header, whose signature is at offset 257.
_TEXT_PREFIX_LENGTH = 1_000_000  # An ARFF file may start with a very long comment.


@contextmanager
def open_table(
    source: Source | PartFile,
    requested_columns: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    code_page: str | None = None,
) -> Iterator[RawTable]:
    """Open `source` as a table of unconverted cells, and append to `notes` how it is read.

    `requested_columns` are used to detect the sheet, the header line and the separator. If
    `code_page` is given, text that is not Unicode is decoded with it. `stream_table` passes the
    code page of the training file, which a policy stores in its column types.
    """
    is_path_or_pandas = isinstance(source, str | Path | pd.DataFrame | PartFile)
    if not is_path_or_pandas and not is_non_pandas_data(source):
        raise InputError(f"A table is a path or a DataFrame, not {type(source).__name__}.")

    if isinstance(source, PartFile):
        opener = _open_part(source, requested_columns, options, notes, code_page)
    elif is_directory_source(source):
        opener = _open_directory(source, requested_columns, options, notes, code_page)
    else:
        opener = _open_file_or_frame(source, requested_columns, options, notes, code_page)
    with opener as table:
        yield table


def list_validated_parts(directory: str | Path, options: ReadOptions) -> list[PartFile]:
    """Return the parts of `directory`, or raise `InputError` if an option applies to none."""
    parts = list_parts(directory)
    if _get_format_specific_options(options):
        formats = []
        for part in parts:
            with part.annotate_errors(), _open_content(part.path, options.encoding) as detected:
                source_format, _ = detected
                formats.append(source_format)
        _check_options_apply(options, formats)
    return parts


def compute_source_digest(source: str | Path) -> str:
    """Return the SHA-256 of a file, or of the names and digests of a directory's parts."""
    if is_directory_source(source):
        entries = [(part.name, compute_source_digest(part.path)) for part in list_parts(source)]
        # `ascii` is `repr` with non-ASCII characters escaped: an unambiguous form of any name.
        return hashlib.sha256(ascii(entries).encode()).hexdigest()
    with open_file(source) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


@contextmanager
def _open_directory(
    directory: str | Path,
    requested_columns: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    code_page: str | None,
) -> Iterator[RawTable]:
    parts = list_validated_parts(directory, options)
    notes.append(f"Read {format_noun_count(len(parts), 'part')} as one table.")
    open_part = partial(
        _open_part,
        requested_columns=requested_columns,
        options=options,
        notes=notes,
        code_page=code_page,
    )
    with open_parts(parts, open_part) as table:
        yield table


@contextmanager
def _open_part(
    part: PartFile,
    requested_columns: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    code_page: str | None,
) -> Iterator[RawTable]:
    """Open one part. The options were already checked against the directory as a whole."""
    # A partition column comes from the path ("year=2024/"), so the reader must not search for it.
    partition_keys = set(map(clean_text, part.partition_values))
    stored_columns = [name for name in requested_columns if clean_text(name) not in partition_keys]
    with (
        part.annotate_errors(),
        _open_content(part.path, options.encoding, code_page) as (source_format, content),
    ):
        table = _build_raw_table(source_format, content, stored_columns, options, notes)
        yield part.append_partition_columns(table)


@contextmanager
def _open_file_or_frame(
    source: Source,
    requested_columns: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    code_page: str | None,
) -> Iterator[RawTable]:
    with _open_content(source, options.encoding, code_page) as (source_format, content):
        _check_options_apply(options, [source_format])
        yield _build_raw_table(source_format, content, requested_columns, options, notes)


def _build_raw_table(
    source_format: _Format,
    content: Any,
    requested_columns: Sequence[str],
    options: ReadOptions,
    notes: list[str],
) -> RawTable:
    if options.skip_lines:
        line_numbers = ", ".join(map(str, options.skip_lines))
        notes.append(f"Skipped the lines in `skip_lines`: {line_numbers}.")
    table = source_format.open_content(content, requested_columns, options, notes)
    code_page = get_code_page(content)
    if code_page and not options.encoding:
        notes.append(f"Decoded as {code_page}. If non-ASCII characters are wrong, set `encoding`.")
    return replace(table, code_page=code_page)


@contextmanager
def _open_content(
    source: Any, encoding: str | None, code_page: str | None = None
) -> Iterator[tuple[_Format, Any]]:
    """Yield the format and its reader's input: a DataFrame, a binary stream or a text stream."""
    if not isinstance(source, str | Path):
        yield _DATAFRAME, source
        return

    with open_file(source) as file:
        # A workbook may be a zip archive, which its reader must receive intact.
        binary_stream = file if is_workbook(file) else decompress_file(file)
        with binary_stream:
            binary_format = _detect_binary_format(binary_stream)
            if binary_format is not None:
                yield binary_format, binary_stream
                return
            with decode_file(binary_stream, encoding, code_page) as text_stream:
                yield _detect_text_format(text_stream), text_stream


def _detect_binary_format(file: IO[bytes]) -> _Format | None:
    if is_workbook(file):
        return _WORKBOOK
    reject_unsupported_format(file.read(_BINARY_PREFIX_BYTES))
    file.seek(0)

    for signature, binary_format in _BINARY_FORMAT_BY_SIGNATURE.items():
        if has_signature(file, signature):
            return binary_format
    return None


def _detect_text_format(stream: IO[str]) -> _Format:
    prefix = stream.read(_TEXT_PREFIX_LENGTH).removeprefix(BYTE_ORDER_MARK)
    stream.seek(0)
    reject_unsupported_format(prefix)

    for signature, text_format in _TEXT_FORMAT_BY_SIGNATURE.items():
        if re.match(signature, prefix, re.MULTILINE):
            return text_format
    return _DELIMITED


def _get_format_specific_options(options: ReadOptions) -> list[str]:
    """Return the names of the format-specific options that differ from their defaults."""
    # Each default is the singleton None or False, so an identity test is sufficient.
    return [
        name
        for name in _FORMAT_SPECIFIC_OPTIONS
        if getattr(options, name) is not getattr(ReadOptions, name)
    ]


def _check_options_apply(options: ReadOptions, formats: list[_Format]) -> None:
    """Raise `InputError` if an option is set that none of the `formats` supports."""
    for name in _get_format_specific_options(options):
        if any(name in source_format.supported_options for source_format in formats):
            continue
        # The message names only the common formats. ARFF and JSON Lines also take `encoding`.
        supporting_formats = " or ".join(
            candidate.name
            for candidate in (_DELIMITED, _WORKBOOK)
            if name in candidate.supported_options
        )
        raise InputError(
            f"`{name}` is for {supporting_formats}, and this is {formats[0].name}. Omit it."
        )
