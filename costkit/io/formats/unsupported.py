"""Signatures of unsupported formats, so that the error message can name the format."""

import re

from costkit.errors import InputError

_BINARY_SIGNATURES = {
    "SAS data": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "SPSS data": rb"\$FL[23]@",
    "Stata data": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
    "R data": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]",
    "MATLAB data": rb"MATLAB \d\.\d MAT-file",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a NumPy array": rb"\x93NUMPY",
    "HDF5": rb"\x89HDF\r\n",
    "ORC": rb"ORC[^\r -~].*\0",
    "Avro": rb"Obj\x01",
    "Feather of version 1": rb"FEA1\0",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK.\0",
    "an Access database": rb"\0\x01\0\0Standard ",
    "a PDF": rb"%PDF-\d",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "compressed with LZ4": rb"\x04\x22\x4d\x18",
    "compressed with 7-Zip": rb"7z\xbc\xaf",
    "compressed with RAR": rb"Rar!\x1a",
    "archived with tar": rb".{257}ustar[\0 ][0 ]",
}
_TEXT_SIGNATURES = {
    "HTML or XML": r"\s*<(?i:\?xml|!doctype|html|table)\b[^>]*>\s*<",
    # An array, an object over several lines, or a single object whose values are columns.
    "one JSON document": r'\s*(\[\s*(\{|\[\s*["\d-])|\{\s*\n)'
    r'|\{"[^"]*": ?(\[|\{"0"|\{"fields")([^\n]*[}\]]\}|[^\n]{99999,})\s*\Z',
    "LIBSVM text": r"[+-]?\d+ \d+:\S+ \d+:",
}


def reject_unsupported_format(prefix: bytes | str) -> None:
    """Raise `InputError` if a file's first bytes or characters match an unsupported format."""
    signatures: dict = _BINARY_SIGNATURES if isinstance(prefix, bytes) else _TEXT_SIGNATURES
    for description, signature in signatures.items():
        if re.match(signature, prefix, re.DOTALL):
            is_archive = description.startswith(("compressed", "archived"))
            hint = "Extract it" if is_archive else "Save it as CSV or Parquet"
            raise InputError(
                f"The file is {description}, which costkit does not read. {hint} first."
            )
