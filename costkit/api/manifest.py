"""Writes to an output directory without replacing or deleting a user's file.

The directory's manifest maps each file that costkit wrote there to the SHA-256 digest of its
content. A file that is not listed, or was edited since, belongs to the user. The exceptions are
files that identify themselves, and the outputs of releases that wrote no manifest.

File names are POSIX paths relative to the output directory, such as "figures/savings.svg".
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from costkit.errors import InputError
from costkit.io.staging import check_files_are_replaceable, write_files
from costkit.policy.serialization import read_document

MANIFEST_NAME = ".costkit-files"
CONFIG_NAME = "config.toml"
CONFIG_HEADER = "# Written by costkit."

_DOCUMENT_KINDS = ("policy", "results", "monitor")

# Releases up to 0.2.0 wrote no manifest. These are the files that they wrote beside each document.
_MAX_LEGACY_FORMAT = 4
_LEGACY_FILE_NAMES = {
    "results": (
        "report.html",
        "report.md",
        "skill-imbalanced-data.md",
        "figures/calibration.svg",
        "figures/capacity_curve.svg",
        "figures/cost_by_threshold.svg",
        "figures/decision_curve.svg",
        "figures/effect_1.svg",
        "figures/effect_2.svg",
        "figures/effect_3.svg",
        "figures/effect_4.svg",
        "figures/precision_recall.svg",
        "figures/savings.svg",
        "figures/tradeoff.svg",
        "figures/treatments.svg",
    ),
    "monitor": ("monitor.html",),
}


def write_output_files(
    directory: Path, texts: Mapping[str, str], stale_patterns: Iterable[str] = ()
) -> None:
    """Write `texts`, keyed by file name, and the updated manifest: all files or none.

    costkit's other files are deleted if they match a glob in `stale_patterns`, and otherwise stay
    in the manifest, so that an evaluation and a monitoring report can share `directory`.
    """
    check_output_files(directory, texts)

    stale_names = _find_stale_names(directory, stale_patterns, texts)
    digests = {}
    for name, digest in _read_manifest(directory).items():
        if name not in stale_names and _has_digest(directory / name, digest):
            digests[name] = digest

    texts_by_path = {}
    for name, text in texts.items():
        digests[name] = _compute_digest(text.encode())
        texts_by_path[directory / name] = text
    texts_by_path[directory / MANIFEST_NAME] = json.dumps(digests, indent=1, sort_keys=True) + "\n"

    write_files(directory, texts_by_path, [directory / name for name in stale_names])


def check_output_files(directory: Path, names: Iterable[str]) -> None:
    """Raise `InputError` if writing `names` or the manifest would replace a user's file."""
    check_files_are_replaceable(
        [directory / MANIFEST_NAME], lambda _: bool(_read_manifest(directory))
    )

    names = list(names)
    costkit_paths = {directory / name for name in _select_costkit_files(directory, names)}
    check_files_are_replaceable(
        [directory / name for name in names], lambda path: path in costkit_paths
    )


def is_costkit_document(path: Path) -> bool:
    """Return whether `path` is a policy, results or monitor file with a valid checksum."""
    return any(_read_format(kind, path) is not None for kind in _DOCUMENT_KINDS)


def _find_stale_names(
    directory: Path, patterns: Iterable[str], current_names: Iterable[str]
) -> list[str]:
    """Return costkit's files that match one of `patterns` and are not in `current_names`."""
    matching_names = set()
    for pattern in patterns:
        for path in directory.glob(pattern):
            matching_names.add(path.relative_to(directory).as_posix())
    return _select_costkit_files(directory, sorted(matching_names.difference(current_names)))


def _select_costkit_files(directory: Path, names: Iterable[str]) -> list[str]:
    """Return those of `names` that exist in `directory` and were written by costkit."""
    digests = _read_manifest(directory)
    return [name for name in names if _is_costkit_file(directory, name, digests)]


def _is_costkit_file(directory: Path, name: str, digests: Mapping[str, str]) -> bool:
    path = directory / name
    if name in digests and _has_digest(path, digests[name]):
        return True
    if name == CONFIG_NAME:
        # Users edit the options in this file, and evaluate again into the same directory.
        return _read_content(path).startswith(CONFIG_HEADER.encode())
    if path.suffix == ".json":
        return is_costkit_document(path)
    return _is_legacy_file(directory, name)


def _is_legacy_file(directory: Path, name: str) -> bool:
    """Return whether `name` is a standard file beside a valid document of a legacy format."""
    for kind, legacy_names in _LEGACY_FILE_NAMES.items():
        if name in legacy_names and (directory / name).is_file():
            file_format = _read_format(kind, directory / f"{kind}.json")
            return file_format is not None and file_format <= _MAX_LEGACY_FORMAT
    return False


def _read_manifest(directory: Path) -> dict[str, str]:
    """Return the digests by file name, which are empty if the manifest is missing or invalid."""
    try:
        return msgspec.json.decode(_read_content(directory / MANIFEST_NAME), type=dict[str, str])
    except ValueError:
        return {}


def _read_format(kind: str, path: Path) -> int | None:
    """Return the format number of the document at `path`, or None if it is not a valid `kind`."""
    if not path.is_file():  # Reading a named pipe would block.
        return None
    try:
        return read_document(kind, path)["format"]
    except InputError:
        return None


def _read_content(path: Path) -> bytes:
    """Return the bytes of `path`, which are empty unless it is a readable regular file."""
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _has_digest(path: Path, digest: str) -> bool:
    return _compute_digest(_read_content(path)) == digest


def _compute_digest(content: bytes) -> str:
    # Git converts line endings on checkout under Windows, which is not an edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
