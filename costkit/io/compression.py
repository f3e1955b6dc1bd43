"""Streaming decompression of gzip, bzip2, xz and zip files, with a limit on the output size."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from costkit.errors import InputError
from costkit.io.files import has_signature
from costkit.io.limits import check_decompressed_size
from costkit.text import format_quoted_list

_ZIP_SIGNATURE = rb"PK(\x03\x04|\x05\x06)"
_DECOMPRESSOR_BY_SIGNATURE: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def decompress_file(file: IO[bytes]) -> IO[bytes]:
    """Return a stream of the decompressed content, or `file` itself if it is not compressed."""
    if has_signature(file, _ZIP_SIGNATURE):
        return _open_zipped_table(zipfile.ZipFile(file))
    for signature, open_decompressor in _DECOMPRESSOR_BY_SIGNATURE.items():
        if has_signature(file, signature):
            return io.BufferedReader(_SizeLimitedReader(open_decompressor(file), file))
    return file


def _open_zipped_table(archive: zipfile.ZipFile) -> IO[bytes]:
    """Open the only CSV or TSV member of `archive`, or else its only non-hidden file."""
    visible_members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith(".")
    ]
    csv_members = [
        member for member in visible_members if member.filename.lower().endswith((".csv", ".tsv"))
    ]
    candidates = csv_members or visible_members
    if len(candidates) != 1:
        names = format_quoted_list([member.filename for member in candidates]) or "no file"
        raise InputError(f"The zip file contains {names}. Extract it and give one table's path.")

    member = candidates[0]
    check_decompressed_size(member.file_size, member.compress_size)
    try:
        return archive.open(member.filename)
    except RuntimeError as error:  # The member is encrypted, or its compression is unsupported.
        raise InputError(f"Cannot open the zip file: {error}. Extract it first.") from error


class _SizeLimitedReader(io.RawIOBase):
    """A decompressing stream that raises `InputError` once its output exceeds the size limit."""

    def __init__(self, decompressed: io.BufferedIOBase, compressed: IO[bytes]) -> None:
        self._decompressed = decompressed
        self._compressed = compressed

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._decompressed.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        check_decompressed_size(self._decompressed.tell(), self._compressed.tell())
        return self._decompressed.readinto(buffer)

    def close(self) -> None:
        self._decompressed.close()
        super().close()
