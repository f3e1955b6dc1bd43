"""Rounds saved numbers, since their last digits are noise that differs between processors."""

from typing import Any

import msgspec

from costkit.policy.serialization import to_builtins

_SIGNIFICANT_DIGITS = 10


def round_record[T](record: T) -> T:
    """Return a copy of `record` in which every float is rounded."""
    return msgspec.convert(_round_floats(to_builtins(record)), type(record))


def _round_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_round_floats(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") + 0.0  # The sum turns -0.0 into 0.0.
    return value
