"""Atomic replacement of output files, and checks that protect inputs and the user's files."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from costkit.errors import InputError
from costkit.io.signals import unwind_on_termination
lazy from costkit.io.directories import is_directory_source, is_ignored_name

_FILE_DESCRIPTOR_PATH = re.compile(r"/dev/(stdout|stderr|fd/)|/proc/")
_UNCHANGED_OWNER = -1  # For `os.chown`.


@contextmanager
def stage_files(
    output_path: Path, stale_paths: Iterable[Path] = ()
) -> Iterator[Callable[[Path], Path]]:
    """Yield a function that maps a destination at or under `output_path` to a temporary path.

    Only if the block succeeds are the temporary files renamed to their destinations and the
    `stale_paths` deleted. A pipe or a device maps to itself, so open each path in append mode.
    """
    staged_by_target: dict[Path, Path] = {}
    cleanup = ExitStack()

    def stage_file(destination: Path) -> Path:
        if destination.is_dir():
            raise IsADirectoryError(f"{destination.name!r} is a directory")
        if is_stream_path(destination):
            return destination
        target = _resolve_writable_target(destination)
        staged_path = _create_staging_directory(target.parent, cleanup) / destination.name
        staged_by_target[target] = staged_path
        return staged_path

    try:
        with unwind_on_termination(), cleanup:
            yield stage_file
            _commit_staged_files(staged_by_target)
            _delete_stale_files(output_path, stale_paths)
    except OSError as error:
        raise InputError(
            f"Cannot write {str(output_path)!r}: {error.strerror or error}. Choose another `out`."
        ) from error


def write_files(
    output_path: Path, text_by_path: Mapping[Path, str], stale_paths: Iterable[Path] = ()
) -> None:
    """Write all of the files in UTF-8 and delete `stale_paths`, or change nothing on error."""
    with stage_files(output_path, stale_paths) as stage_file:
        for destination, text in text_by_path.items():
            with stage_file(destination).open("ab") as file:
                file.write(text.encode())


def is_stream_path(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or a file descriptor, which cannot be staged."""
    if path.exists() and not path.is_file():
        return True
    return _FILE_DESCRIPTOR_PATH.match(str(path)) is not None


def check_output_is_not_input(output_path: Path, *inputs: object, option: str = "out") -> None:
    """Raise `InputError` if `output_path` is one of the `inputs`, or would become a part of one.

    Inputs that are not paths are ignored. `option` is the parameter that the message names.
    """
    target = Path(os.path.realpath(output_path))
    for source in inputs:
        if not isinstance(source, str | Path) or str(source) == "-":
            continue

        input_path = Path(source)
        if is_directory_source(input_path) and target.is_relative_to(input_path.resolve()):
            relative_path = target.relative_to(input_path.resolve())
            if not any(map(is_ignored_name, relative_path.parts)):
                raise InputError(
                    f"{str(output_path)!r} is in the input directory, which is never changed. "
                    f"Choose an `{option}` outside it."
                )
        elif input_path.is_file() and target.exists() and target.samefile(input_path):
            raise InputError(
                f"{str(output_path)!r} is an input, which is never changed. "
                f"Choose another `{option}`."
            )


def check_files_are_replaceable(
    paths: Iterable[Path], is_generated: Callable[[Path], bool], option: str = "out"
) -> None:
    """Raise `InputError` if one of `paths` is a non-empty file that costkit did not write.

    `is_generated` tests whether costkit wrote a file. `option` is the parameter that the message
    names.
    """
    for path in paths:
        if path.is_file() and path.stat().st_size and not is_generated(path):
            raise InputError(
                f"{str(path)!r} was not written by costkit or was edited since, and would be "
                f"replaced. Move it, or choose another `{option}`."
            )


def _resolve_writable_target(destination: Path) -> Path:
    """Follow symbolic links, so that a link is preserved and its target is replaced."""
    target = Path(os.path.realpath(destination))
    if target.is_symlink():
        raise OSError(f"{destination.name!r} is a circular symbolic link")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{destination.name!r} is read-only")
    return target


def _create_staging_directory(parent: Path, cleanup: ExitStack) -> Path:
    """Create a temporary directory in `parent`, so that committing is a rename and not a copy.

    Missing ancestors are created, and `cleanup` removes those that are still empty.
    """
    ancestors = [*reversed(parent.parents), parent]
    missing_directories = [directory for directory in ancestors if not directory.exists()]
    for directory in missing_directories:
        directory.mkdir(exist_ok=True)
        cleanup.callback(_remove_directory_if_empty, directory)

    staging_directory = tempfile.TemporaryDirectory(prefix=".partial-", dir=parent)
    return Path(cleanup.enter_context(staging_directory))


def _commit_staged_files(staged_by_target: Mapping[Path, Path]) -> None:
    # Copying permissions can fail, so it finishes before the first target is replaced.
    for target, staged_path in staged_by_target.items():
        if target.exists():
            _copy_permissions(target, staged_path)
    for target, staged_path in staged_by_target.items():
        staged_path.replace(target)


def _delete_stale_files(output_directory: Path, stale_paths: Iterable[Path]) -> None:
    """Delete `stale_paths`, and the subdirectories of `output_directory` that this empties."""
    for path in stale_paths:
        path.unlink()
        for subdirectory in path.relative_to(output_directory).parents[:-1]:
            _remove_directory_if_empty(output_directory / subdirectory)


def _remove_directory_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode, the access control list and, where permitted, the group and the owner."""
    source_stat = source.stat()
    if hasattr(os, "chown"):
        # The group is first set alone, because only root may change the owner.
        for owner in (_UNCHANGED_OWNER, source_stat.st_uid):
            with suppress(OSError):
                os.chown(destination, owner, source_stat.st_gid)
    shutil.copystat(source, destination)
    os.utime(destination)  # `copystat` also copied the old modification time.
