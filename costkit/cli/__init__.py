"""The command-line interface. Each command parses options, calls the library and prints a result.

The library is imported only when a command runs, so that help and usage errors appear at once.
"""

import gc
import sys
import traceback
from contextlib import suppress
from typing import Any, TextIO

import click

from costkit import __version__
from costkit.cli.checklist import checklist
from costkit.cli.evaluate import evaluate
from costkit.cli.export import export
from costkit.cli.monitor import monitor
from costkit.cli.pick import pick
from costkit.cli.predict import predict
from costkit.cli.resample import resample
from costkit.errors import InputError, convert_parameters_to_options

_EXIT_BAD_INPUT = 2
_EXIT_INTERNAL_ERROR = 70  # EX_SOFTWARE in sysexits.h
_EXIT_INTERRUPTED = 130  # 128 + SIGINT

_GC_ALLOCATION_THRESHOLD = 500_000


class _BadInputError(click.ClickException):
    exit_code = _EXIT_BAD_INPUT


class _CommandGroup(click.Group):
    """Maps exceptions to exit codes, so that 1 always means a finished run whose answer is no."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInputError(convert_parameters_to_options(str(error))) from error
        except click.ClickException, click.exceptions.Exit:
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(_EXIT_INTERRUPTED)
        except Exception as error:
            if _is_stream_error(error):
                raise
            traceback.print_exc()
            click.echo(
                f"Internal error: this is a bug in costkit {__version__}. "
                "Please report it with the command and the traceback above.",
                err=True,
            )
            sys.exit(_EXIT_INTERNAL_ERROR)


def _is_stream_error(error: Exception) -> bool:
    """Return whether a system call failed on an open stream, such as standard output."""
    return isinstance(error, OSError) and error.errno is not None and error.filename is None


@click.group(
    cls=_CommandGroup, commands=[evaluate, predict, monitor, export, pick, checklist, resample]
)
@click.version_option(__version__, prog_name="costkit")
@click.help_option("-h", "--help")
def commands() -> None:
    """Find the lowest-cost decision strategy for imbalanced data."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its code."""
    # Importing the dependencies creates about 400,000 long-lived objects. Without this threshold
    # and `gc.freeze`, scanning them during imports and at exit takes over 10% of a small run.
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    sys.stdout = _reopen_stream(sys.stdout)
    sys.stderr = _reopen_stream(sys.stderr)

    try:
        commands(prog_name="costkit")
    except OSError as error:
        # File errors are raised as `InputError`, so this one comes from a standard stream.
        with suppress(OSError):
            sys.stdout.close()  # Otherwise Python flushes it at exit, and fails again.
        reason = error.strerror or error
        _BadInputError(f"Cannot write the output: {reason}. It is incomplete.").show()
        sys.exit(_EXIT_BAD_INPUT)
    finally:
        gc.freeze()


def _reopen_stream(stream: TextIO) -> TextIO:
    """Return `stream` line-buffered and, unless it is a terminal, encoded as UTF-8.

    An unbuffered text stream ignores a partial write, which would silently truncate the output.
    """
    try:
        return open(
            stream.fileno(),
            "w",
            buffering=1,
            encoding=stream.encoding if stream.isatty() else "utf-8",
            errors="backslashreplace",
            closefd=False,
        )
    except AttributeError, OSError:  # `stream` is closed, or has no file descriptor.
        return stream
