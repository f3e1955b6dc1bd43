"""Reading a directory of part files as one table, with a column for each Hive partition key."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeGuard

lazy import pyarrow as pa
lazy from pyarrow.dataset import get_partition_keys, partitioning

from costkit.errors import InputError
from costkit.io.files import translate_read_errors
from costkit.io.raw import LINES_PER_PART, RawBatch, RawTable
from costkit.text import clean_text, find_column_index, format_quoted_list

_TABLE_FORMAT_BY_LOG_NAME = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class PartFile(NamedTuple):
    """One file of a directory that is read as a table."""

    path: Path
    name: str  # The POSIX path relative to the directory.
    partition_values: dict[str, str | None]  # From the "key=value" components of `name`.

    @contextmanager
    def annotate_errors(self) -> Iterator[None]:
        """Prefix the message of an `InputError` in the block with the name of this part."""
        try:
            yield
        except InputError as error:
            raise InputError(f"In the part {self.name!r}: {error}") from error

    def append_partition_columns(self, table: RawTable) -> RawTable:
        """Return `table` with a constant column for each partition key that it lacks."""
        constants = {
            key: value
            for key, value in self.partition_values.items()
            if find_column_index(key, table.header) is None
        }

        def append_columns(batch: RawBatch) -> RawBatch:
            cells = batch.cells
            for key, value in constants.items():
                cells = cells.append_column(key, pa.repeat(pa.scalar(value, "string"), len(batch)))
            return replace(batch, cells=cells)

        header = [*table.header, *constants]
        return replace(table, header=header, batches=map(append_columns, table.batches))


def is_directory_source(source: object) -> TypeGuard[str | Path]:
    """Return whether `source` is the path of an existing directory."""
    return isinstance(source, str | Path) and str(source) not in ("", "-") and Path(source).is_dir()


def is_ignored_name(name: str) -> bool:
    """Return whether a file or directory with this `name` holds metadata and not rows.

    Examples are "_SUCCESS", ".part-0.crc", "_temporary" and the lock file "~$a.xlsx".
    """
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def list_parts(directory: str | Path) -> list[PartFile]:
    """Return the data files at any depth under `directory`, sorted by path."""
    root = Path(directory).resolve()
    parts = []
    for path in _iter_data_files(root):
        relative_path = path.relative_to(root)
        parts.append(
            PartFile(path, relative_path.as_posix(), _parse_partition_values(relative_path))
        )
    if not parts:
        raise InputError(
            f"The directory {str(directory)!r} has no files with content. Check the path."
        )
    return parts


@contextmanager
def open_parts(
    parts: Sequence[PartFile], open_part: Callable[[PartFile], AbstractContextManager[RawTable]]
) -> Iterator[RawTable]:
    """Open `parts` as one table with the column order of the first. One file is open at a time."""
    with open_part(parts[0]) as first_table:
        header = first_table.header
    part_separators = first_table.part_separators

    def iter_batches() -> Iterator[RawBatch]:
        for part_number, part in enumerate(parts, 1):
            with open_part(part) as table:
                part_separators.add(table.separator)
                column_indices = _align_columns(table.header, header, parts[0].name)
                for batch in table.batches:
                    cells = batch.cells.select(column_indices).rename_columns(header)
                    yield RawBatch(cells, batch.line_numbers + part_number * LINES_PER_PART)

    yield replace(first_table, batches=iter_batches(), part_names=[part.name for part in parts])


def _parse_partition_values(relative_path: Path) -> dict[str, str | None]:
    """Return the URL-decoded value of each "key=value" directory, with None for Hive's null."""
    key_types = {
        component.partition("=")[0]: pa.string()
        for component in relative_path.parent.parts
        if "=" in component
    }
    expression = partitioning(pa.schema(key_types), flavor="hive").parse(relative_path.as_posix())
    values = get_partition_keys(expression)
    return {key: values.get(key) for key in key_types}


def _iter_data_files(directory: Path) -> Iterator[Path]:
    """Yield files recursively, omitting metadata and the empty files that idle workers write."""
    with translate_read_errors(directory):
        paths = sorted(directory.iterdir())

    for path in paths:
        if path.name in _TABLE_FORMAT_BY_LOG_NAME:
            raise InputError(
                f"The directory is a {_TABLE_FORMAT_BY_LOG_NAME[path.name]} table, whose files "
                "also contain deleted rows. Export it as plain Parquet."
            )
        if is_ignored_name(path.name):
            _check_ignored_file_is_not_data(path)
            continue
        with translate_read_errors(path):
            if path.is_dir():
                yield from _iter_data_files(path)
            elif path.stat().st_size:
                yield path


def _check_ignored_file_is_not_data(path: Path) -> None:
    has_table_suffix = ".csv" in path.suffixes or ".parquet" in path.suffixes
    if path.name.startswith("_") and has_table_suffix and path.is_file():
        raise InputError(
            f"{path.name!r} looks like a part, but a leading underscore marks a file as metadata. "
            "Rename it, or move it out of the directory."
        )


def _align_columns(
    header: list[str], expected_header: list[str], first_part_name: str
) -> Sequence[int]:
    """Return the index in `header` of each name in `expected_header`, or raise `InputError`."""
    if header == expected_header:
        return range(len(header))

    matches = [find_column_index(name, header) for name in expected_header]
    column_indices = [index for index in matches if index is not None]
    if len(set(column_indices)) == len(header) == len(expected_header):
        return column_indices

    common_keys = set(map(clean_text, header)) & set(map(clean_text, expected_header))
    unmatched = [name for name in header + expected_header if clean_text(name) not in common_keys]
    raise InputError(
        f"Its columns differ from those of {first_part_name!r} in "
        f"{format_quoted_list(unmatched or header)}. "
        "Give all parts the same columns, or move this file out of the directory."
    )
