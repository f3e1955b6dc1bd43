"""Cleanup on SIGTERM and SIGHUP, which by default end Python without unwinding the stack."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Raise `SystemExit` in the block on a termination signal, then raise the signal again.

    The block's context managers therefore run before the process ends. Signals for which the
    application has installed a handler are not affected.
    """
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:  # A second signal must not interrupt the cleanup.
            raise SystemExit(128 + signal_number)

    handled_signals = _find_signals_with_default_handler()
    try:
        for signal_number in handled_signals:
            signal.signal(signal_number, handle_signal)
        yield
    finally:
        for signal_number in handled_signals:
            signal.signal(signal_number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])


def _find_signals_with_default_handler() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []  # Only the main thread may install signal handlers.
    return [number for number in _TERMINATION_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
