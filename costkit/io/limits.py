"""Size limits that reject a table before it can exhaust memory or time."""

from costkit.errors import InputError

MAX_COLUMNS = 20_000
MAX_CELL_LENGTH = 1_000_000  # In characters.
MAX_LINE_LENGTH = 16_000_000  # In characters.
MAX_SHEET_CELLS = 50_000_000  # In the range from A1 to the last non-empty cell.
MAX_SPARSE_SHEET_CELLS = 15_000_000  # The same, for a sheet in which nearly all cells are empty.
MAX_WORKBOOK_BYTES = 2_000_000_000  # Decompressed.

# The decompressed size may exceed the allowance only up to this multiple of the compressed size.
MAX_COMPRESSION_RATIO = 200
DECOMPRESSION_ALLOWANCE_BYTES = 50_000_000
# The allowance for dictionary-encoded values, which are stored once and used in many cells.
DICTIONARY_ALLOWANCE_BYTES = 250_000_000

_BATCH_CELLS = 2_000_000


def compute_batch_size(column_count: int) -> int:
    """Return the number of rows per batch, which bounds the number of cells in memory."""
    return _BATCH_CELLS // max(column_count, 10)


def check_column_count(column_count: int) -> None:
    """Raise `InputError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"The table has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it with one row for each case and only the relevant columns."
        )


def check_decompressed_size(
    decompressed_bytes: int,
    compressed_bytes: int,
    allowance_bytes: int = DECOMPRESSION_ALLOWANCE_BYTES,
) -> None:
    """Raise `InputError` if both `allowance_bytes` and `MAX_COMPRESSION_RATIO` are exceeded."""
    if decompressed_bytes > max(allowance_bytes, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise InputError(
            f"The file decompresses to more than {allowance_bytes // 10**6} MB and over "
            f"{MAX_COMPRESSION_RATIO} times its size, which is the limit. If the file is valid, "
            "save it as uncompressed CSV."
        )


def check_sheet_size(cell_count: int, max_cells: int = MAX_SHEET_CELLS) -> None:
    """Raise `InputError` if the `cell_count` of a sheet exceeds `max_cells`."""
    if cell_count > max_cells:
        raise InputError(
            f"The workbook exceeds the limit of {max_cells:,} cells in a sheet, from A1 to the "
            "last non-empty cell. Delete cells that are far from the table, or save the sheet as "
            "CSV."
        )
