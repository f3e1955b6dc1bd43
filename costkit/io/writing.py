"""Streaming output of batches to a file or standard output, in the format of the file's suffix."""

import bz2
import gzip
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow.parquet import ParquetWriter

from costkit.errors import InputError
from costkit.io.cells.strings import cast_to_text
from costkit.io.csv_encoding import encode_csv_rows
from costkit.io.staging import is_stream_path, stage_files
from costkit.text import make_unique_name

_COMPRESSOR_BY_SUFFIX: dict[str, Callable[[IO[bytes]], Any]] = {
    # Without a file name and a modification time, equal content gives equal bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb", preset=0),
}
# A format is identified by its canonical suffix.
_FORMAT_BY_SUFFIX = {
    ".csv": ".csv",
    ".tsv": ".tsv",
    ".parquet": ".parquet",
    ".pq": ".parquet",
    ".feather": ".feather",
    ".arrow": ".feather",
    ".jsonl": ".jsonl",
    ".ndjson": ".jsonl",
}
_SEPARATOR_BY_FORMAT = {".csv": ",", ".tsv": "\t"}
_BINARY_FORMATS = (".parquet", ".feather")
_UNSUPPORTED_SUFFIXES = {
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    *(".zip", ".zst", ".gzip", ".snappy"),
    *(".json", ".arff", ".orc", ".avro", ".dta", ".sav", ".pkl", ".h5"),
}
_MAX_CHUNK_ROWS = 100_000  # Bounds the memory for encoding text.

type _WriteBytes = Callable[[bytes], object]


@dataclass(frozen=True)
class TableWriter:
    """A destination for rows: a file that is replaced atomically, or standard output.

    Attributes
    ----------
    path : Path or None
        The file, or None for standard output.
    verbatim : bool
        For CSV: do not prefix an apostrophe to text that a spreadsheet would evaluate as a formula.
    as_json : bool
        For standard output: write one JSON array instead of CSV.
    default_format : str
        The format for a `path` without a known suffix.
    """

    path: Path | None = None
    verbatim: bool = False
    as_json: bool = False
    default_format: str = ".csv"

    def __post_init__(self) -> None:
        if self.path is not None:
            if self.as_json:
                raise InputError(
                    "`as_json` is for standard output. Omit it, or end `out` in .jsonl."
                )
            suffix = _get_format_suffix(self.path)
            if suffix in _UNSUPPORTED_SUFFIXES:
                raise InputError(
                    f"Cannot write {suffix} files. End `out` in .csv, .jsonl, .parquet or .feather."
                )
        if self.verbatim and not self.is_csv:
            raise InputError("`verbatim` is for CSV. Other formats change no text, so omit it.")

    @property
    def is_stream(self) -> bool:
        """Whether rows are written directly, so that an error cannot undo earlier output."""
        return self.path is None or is_stream_path(self.path)

    @property
    def is_csv(self) -> bool:
        """Whether the format is CSV or TSV."""
        return self._format in _SEPARATOR_BY_FORMAT

    @property
    def _format(self) -> str:
        if self.path is None:
            return ".json" if self.as_json else ".csv"
        return _FORMAT_BY_SUFFIX.get(_get_format_suffix(self.path), self.default_format)

    def write(self, batches: Iterable[pa.Table]) -> None:
        """Write `batches` as one table, without holding more than one in memory."""
        if self.path is None:
            sys.stdout.flush()
            self._write_text(batches, _write_to_stdout)
            sys.stdout.flush()
            return

        with stage_files(self.path) as stage_file, stage_file(self.path).open("ab") as file:
            if self._format in _BINARY_FORMATS:
                # A compression suffix is ignored, because readers of these formats would fail.
                _write_binary(map(_deduplicate_column_names, batches), file, self._format)
                return
            open_compressor = _COMPRESSOR_BY_SUFFIX.get(self.path.suffix.lower(), nullcontext)
            with open_compressor(file) as stream:
                self._write_text(batches, stream.write)

    def _write_text(self, batches: Iterable[pa.Table], write_bytes: _WriteBytes) -> None:
        if self.is_csv:
            _write_csv(batches, write_bytes, _SEPARATOR_BY_FORMAT[self._format], self.verbatim)
        elif self._format == ".jsonl":
            for chunk in _encode_json_lines(batches):
                write_bytes(chunk)
        else:
            _write_json_array(batches, write_bytes)


def is_directory_output(path: Path) -> bool:
    """Return whether `path` is a directory, or does not exist and has no table suffix."""
    if path.exists():
        return path.is_dir()
    suffix = _get_format_suffix(path)
    return suffix not in _FORMAT_BY_SUFFIX and suffix not in _UNSUPPORTED_SUFFIXES


def build_output_name(input_name: str) -> str:
    """Return `input_name`, with ".csv" appended if its format cannot be written."""
    if _get_format_suffix(Path(input_name)) in _UNSUPPORTED_SUFFIXES:
        return input_name + ".csv"
    return input_name


def _get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix before any compression suffix: ".csv" for "a.CSV.gz"."""
    if path.suffix.lower() in _COMPRESSOR_BY_SUFFIX:
        path = Path(path.stem)
    return path.suffix.lower()


def _write_to_stdout(content: bytes) -> None:
    if not hasattr(sys.stdout, "buffer"):  # In a notebook, standard output accepts only text.
        sys.stdout.write(content.decode())
        return
    while content:  # An unbuffered stream may accept only part of the content.
        written_byte_count = sys.stdout.buffer.write(content)
        content = content[written_byte_count:]


def _deduplicate_column_names(batch: pa.Table) -> pa.Table:
    """Number the duplicate column names, which JSON and readers of Parquet do not support."""
    original_names = batch.column_names
    unique_names: dict[str, None] = {}  # An insertion-ordered set.
    for name in original_names:
        if name in unique_names:
            name = make_unique_name(name, [*original_names, *unique_names])
        unique_names[name] = None
    return batch.rename_columns(list(unique_names))


def _write_csv(
    batches: Iterable[pa.Table], write_bytes: _WriteBytes, separator: str, verbatim: bool
) -> None:
    for batch_index, batch in enumerate(batches):
        if batch_index == 0:
            header_columns = [pa.array([name]) for name in batch.column_names]
            write_bytes(encode_csv_rows(header_columns, separator, verbatim))
        for chunk in batch.to_batches(_MAX_CHUNK_ROWS):
            write_bytes(encode_csv_rows(chunk.columns, separator, verbatim))


def _write_json_array(batches: Iterable[pa.Table], write_bytes: _WriteBytes) -> None:
    has_rows = False
    for json_lines in _encode_json_lines(batches):
        prefix = b",\n" if has_rows else b"[\n"
        write_bytes(prefix + json_lines.removesuffix(b"\n").replace(b"\n", b",\n"))
        has_rows = True
    write_bytes(b"\n]\n" if has_rows else b"[]\n")


def _encode_json_lines(batches: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield non-empty chunks of JSON Lines, with one object for each row."""
    encoder = msgspec.json.Encoder(enc_hook=str)
    for batch in map(_deduplicate_column_names, batches):
        names = batch.column_names
        for chunk in batch.to_batches(_MAX_CHUNK_ROWS):
            if not len(chunk):
                continue
            row_values = zip(*map(_convert_to_json_values, chunk.columns), strict=True)
            records = (dict(zip(names, values, strict=True)) for values in row_values)
            yield encoder.encode_lines(records)


def _convert_to_json_values(cells: pa.Array) -> list[Any]:
    if pa.types.is_temporal(cells.type):
        cells = pc.if_else(cells.is_valid(), cast_to_text(cells), None)
    return cells.to_pylist()


def _write_binary(batches: Iterator[pa.Table], file: IO[bytes], output_format: str) -> None:
    """Write Parquet or Feather, with the schema of the first batch."""
    first_batch = next(batches)
    schema = first_batch.schema
    if output_format == ".parquet":
        writer = ParquetWriter(file, schema)
    else:
        # Feather allows one dictionary per column, but each batch has its own.
        schema = pa.schema(field.with_type(_get_value_type(field.type)) for field in schema)
        writer = pa.ipc.new_file(file, schema)

    with writer:
        for batch in chain([first_batch], batches):
            try:
                writer.write_table(batch.cast(schema))
            except pa.ArrowException as error:
                raise InputError(
                    f"A column does not have one type throughout ({error}). End `out` in .csv."
                ) from error


def _get_value_type(data_type: pa.DataType) -> pa.DataType:
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type
