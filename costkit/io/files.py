"""Opening a path or standard input as a seekable file, and decoding it to text."""

import codecs
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

lazy import chardet
lazy import pyarrow as pa

from costkit.errors import InputError
from costkit.io.signals import unwind_on_termination

_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)
_MAX_SIGNATURE_BYTES = 8  # The longest pattern passed to `has_signature` is Feather's "ARROW1\0\0".
_ENCODING_SAMPLE_BYTES = 4_000_000
_UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# The legacy encodings in which Windows programs export text, as `codecs.lookup` names them.
# cp1258 (Vietnamese) is neither detected nor benchmarked, so it needs an explicit `encoding`.
_CODE_PAGES = [
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1258))),
    "gb18030",
    "big5hkscs",
]


@contextmanager
def ensure_rereadable[T](source: T) -> Iterator[T | Path]:
    """Yield `source` in a form that can be read more than once.

    Standard input ("-") or a pipe is copied to a temporary file. Other sources are unchanged.
    """
    if not isinstance(source, str | Path):
        yield source
        return

    is_stdin = str(source) == "-"
    path = Path(source)
    if not is_stdin and (path.is_file() or path.is_dir()):
        yield source
        return

    # A missing path also gets here: opening it fails, and `translate_read_errors` reports that.
    # `unwind_on_termination` makes SIGTERM and SIGHUP exit the block, which deletes the copy.
    with unwind_on_termination(), tempfile.TemporaryDirectory() as temporary_directory:
        copy_path = Path(temporary_directory) / "input"
        with translate_read_errors(source), copy_path.open("wb") as copy_file:
            if is_stdin:
                shutil.copyfileobj(sys.stdin.buffer, copy_file)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, copy_file)
        yield copy_path


@contextmanager
def open_file(source: str | Path) -> Iterator[IO[bytes]]:
    """Open `source` as a seekable binary file. Read errors in the block become `InputError`."""
    with (
        ensure_rereadable(source) as path,
        translate_read_errors(source),
        Path(path).open("rb") as file,
    ):
        yield file


@contextmanager
def translate_read_errors(source: str | Path) -> Iterator[None]:
    """Convert I/O, decoding, decompression and memory errors in the block to `InputError`."""
    try:
        yield
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise InputError(
            f"The file is not in one encoding throughout ({reason}). "
            "Give its `encoding`, such as cp1252 or utf-16."
        ) from error
    except MemoryError as error:
        raise InputError("The file does not fit in memory. Split it into parts.") from error
    except _READ_ERRORS as error:
        os_message = getattr(error, "strerror", None)
        if os_message:
            raise InputError(
                f"Cannot read {str(source)!r}: {os_message}. Check the path."
            ) from error
        raise InputError(f"The file is corrupt or truncated ({error}). Save it again.") from error


def has_signature(file: IO[bytes], signature_pattern: bytes) -> bool:
    """Return whether `file` starts with a match of the regular expression `signature_pattern`.

    `file` must be at offset 0, and is left there.
    """
    prefix = file.read(_MAX_SIGNATURE_BYTES)
    file.seek(0)
    return re.match(signature_pattern, prefix) is not None


def decode_file(file: IO[bytes], encoding: str | None, code_page: str | None) -> io.TextIOWrapper:
    """Wrap `file` as text without newline translation.

    `encoding` is the user's option, and overrides detection. `code_page` only restricts detection,
    so a Unicode file is still read as Unicode.
    """
    if not encoding:
        # The extra byte tells chardet that the sample is truncated, possibly within a character.
        encoding = detect_encoding(file.read(_ENCODING_SAMPLE_BYTES + 1), code_page)
    file.seek(0)
    try:
        return io.TextIOWrapper(file, encoding=encoding, newline="")
    except LookupError as error:
        raise InputError(
            f"There is no encoding {encoding!r}. Give `encoding` a name such as utf-8 or cp1252."
        ) from error


def detect_encoding(sample: bytes, code_page: str | None = None) -> str:
    """Return the encoding of a file that starts with `sample`.

    The candidates are the Unicode encodings and `code_page`, or all code pages if that is None.
    """
    code_pages = [code_page] if code_page else _CODE_PAGES
    detection = chardet.detect(
        sample,
        max_bytes=_ENCODING_SAMPLE_BYTES,
        compat_names=False,  # Return Python's codec names, not those of chardet 5 and 6.
        include_encodings=_UNICODE_ENCODINGS + code_pages,
        no_match_encoding=None,
    )
    encoding = detection["encoding"]
    if encoding is None:
        raise InputError(
            "The file has an unsupported format, or its encoding cannot be detected. "
            "Save it as CSV, or give its `encoding`, such as cp1251 or utf-16-le."
        )
    # Non-ASCII characters may follow the sample.
    return "utf-8" if encoding == "ascii" else encoding


def get_code_page(content: object) -> str | None:
    """Return the encoding of `content` if it is a text stream in a code page, or else None."""
    if not isinstance(content, io.TextIOWrapper):
        return None
    encoding = codecs.lookup(content.encoding).name
    return encoding if encoding in _CODE_PAGES else None
