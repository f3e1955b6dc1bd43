"""Writing a directory with one output file for each part of an input directory."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import mode

from costkit.errors import InputError
from costkit.io.directories import PartFile
from costkit.io.files import has_signature, open_file
from costkit.io.staging import check_files_are_replaceable, stage_files
from costkit.io.writing import TableWriter, build_output_name

# Lists the files of the last run, separated by NUL, to distinguish them from the user's files.
_MANIFEST_NAME = ".costkit-parts"


@contextmanager
def stage_part_outputs(
    output_directory: Path,
    parts: Sequence[PartFile],
    template: TableWriter,
    is_generated: Callable[[Path], bool],
) -> Iterator[list[TableWriter]]:
    """Yield a writer for each of `parts`, with the same relative path under `output_directory`.

    The writers take their options from `template`. If the block succeeds, their files are moved to
    `output_directory` and the other files of the previous run are deleted. Only files for which
    `is_generated` is true are replaced or deleted, and never an input.
    """
    output_names = [build_output_name(part.name) for part in parts]
    if len(set(output_names)) < len(output_names):
        raise InputError(f"Two parts would be written as {mode(output_names)!r}. Rename one.")

    output_paths = [output_directory / name for name in output_names]
    writers = [
        TableWriter(path, default_format=_detect_default_format(part))
        for path, part in zip(output_paths, parts, strict=True)
    ]
    _check_options_apply(template, writers)

    input_paths = {part.path.resolve() for part in parts}

    def is_replaceable(path: Path) -> bool:
        return path.resolve() not in input_paths and is_generated(path)

    check_files_are_replaceable(output_paths, is_replaceable)
    stale_paths = list(filter(is_replaceable, _find_stale_files(output_directory, output_names)))

    with stage_files(output_directory, stale_paths) as stage_file:
        manifest = b"\0".join(map(os.fsencode, output_names))
        stage_file(output_directory / _MANIFEST_NAME).write_bytes(manifest)
        yield [
            replace(writer, path=stage_file(path), verbatim=template.verbatim and writer.is_csv)
            for writer, path in zip(writers, output_paths, strict=True)
        ]


def _detect_default_format(part: PartFile) -> str:
    """Return the output format for `part` if its name has no known suffix."""
    with open_file(part.path) as file:
        return ".parquet" if has_signature(file, b"PAR1") else ".csv"


def _check_options_apply(template: TableWriter, writers: list[TableWriter]) -> None:
    """Raise `InputError` if an option of `template` applies to none of the `writers`."""
    # A CSV writer accepts the most options, and `replace` runs the constructor's validation.
    most_permissive = next((writer for writer in writers if writer.is_csv), writers[0])
    replace(most_permissive, verbatim=template.verbatim, as_json=template.as_json)


def _find_stale_files(output_directory: Path, output_names: list[str]) -> list[Path]:
    """Return the files in the previous run's manifest that are not in `output_names`."""
    manifest_path = output_directory / _MANIFEST_NAME
    if not manifest_path.is_file():
        return []
    previous_names = set(map(os.fsdecode, manifest_path.read_bytes().split(b"\0")))
    stale_names = previous_names - set(output_names)
    return [
        path
        for path in output_directory.rglob("*")
        if path.relative_to(output_directory).as_posix() in stale_names
    ]
