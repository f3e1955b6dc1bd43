"""Resolution of `sampling_strategy` into class codes and target class sizes."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from costkit.errors import InputError, build_unknown_name_error
from costkit.sampling.data import SamplerData

type SamplingStrategy = str | float | Mapping[Any, int] | Sequence[Any] | Callable[..., Any]


def resolve_oversampling_sizes(strategy: SamplingStrategy, data: SamplerData) -> dict[int, int]:
    """Return the size after oversampling of each class that `strategy` selects, by class code."""
    majority_size = int(data.class_sizes[data.majority_class])

    if isinstance(strategy, str):
        class_codes = _select_classes(strategy, data, auto_strategy="not majority")
        return dict.fromkeys(class_codes, majority_size)

    if isinstance(strategy, Real):
        target_size = _round_down(majority_size * _validate_ratio(strategy))
        class_codes = _select_classes("auto", data, auto_strategy="not majority")
        return {code: max(target_size, int(data.class_sizes[code])) for code in class_codes}

    return _resolve_explicit_sizes(strategy, data, is_oversampling=True)


def resolve_undersampling_sizes(strategy: SamplingStrategy, data: SamplerData) -> dict[int, int]:
    """Return the size after undersampling of each class that `strategy` selects, by class code."""
    minority_size = int(data.class_sizes[data.minority_class])

    if isinstance(strategy, str):
        class_codes = _select_classes(strategy, data, auto_strategy="not minority")
        return dict.fromkeys(class_codes, minority_size)

    if isinstance(strategy, Real):
        target_size = _round_down(minority_size / _validate_ratio(strategy))
        class_codes = _select_classes("auto", data, auto_strategy="not minority")
        return {code: min(target_size, int(data.class_sizes[code])) for code in class_codes}

    return _resolve_explicit_sizes(strategy, data, is_oversampling=False)


def resolve_classes_to_clean(strategy: SamplingStrategy, data: SamplerData) -> list[int]:
    """Return the sorted codes of the classes from which a cleaning sampler may remove rows."""
    if callable(strategy):
        strategy = list(strategy(data.classes[data.y]))

    if isinstance(strategy, str):
        return _select_classes(strategy, data, auto_strategy="not minority")

    if not isinstance(strategy, list | tuple | np.ndarray):
        raise InputError(
            f"A cleaning sampler has no target size, so `sampling_strategy` cannot be {strategy}. "
            "Give a list of the classes to clean, or a name such as 'auto' or 'all'."
        )
    return sorted({data.encode_label(label) for label in strategy})


def _select_classes(strategy: str, data: SamplerData, auto_strategy: str) -> list[int]:
    """Return the class codes that a named strategy selects. "auto" means `auto_strategy`."""
    # Oversampling only the majority class, or undersampling only the minority, is a user error.
    if strategy == auto_strategy.removeprefix("not "):
        raise InputError(
            f"This sampler never changes the {strategy} class alone. Use {auto_strategy!r}."
        )

    present_codes = np.flatnonzero(data.class_sizes).tolist()
    codes_by_strategy = {
        "minority": [data.minority_class],
        "majority": [data.majority_class],
        "not minority": [code for code in present_codes if code != data.minority_class],
        "not majority": [code for code in present_codes if code != data.majority_class],
        "all": present_codes,
    }
    codes_by_strategy["auto"] = codes_by_strategy[auto_strategy]

    if strategy not in codes_by_strategy:
        raise build_unknown_name_error("`sampling_strategy`", strategy, codes_by_strategy)
    return codes_by_strategy[strategy]


def _validate_ratio(strategy: Real) -> float:
    """Return a numeric `sampling_strategy` as a float in (0, 1], or raise InputError."""
    ratio = float(strategy)
    if not 0 < ratio <= 1:
        raise InputError(
            "`sampling_strategy` is the target ratio of the minority to the majority class size, "
            f"and cannot be {strategy}. Give a number above 0 and at most 1, or a dict of sizes."
        )
    return ratio


def _round_down(size: float) -> int:
    """Round down, with a tolerance for float error: 100 * 0.57 is 56.99999999999999."""
    return int(size * (1 + 1e-12))


def _resolve_explicit_sizes(
    strategy: SamplingStrategy, data: SamplerData, *, is_oversampling: bool
) -> dict[int, int]:
    """Return the sizes in a dict, or in the dict that a callable returns, by sorted class code."""
    sizes_by_label = strategy(data.classes[data.y]) if callable(strategy) else strategy
    if not isinstance(sizes_by_label, Mapping):
        raise InputError(
            f"`sampling_strategy` gives no sizes, only {sizes_by_label!r}. Give a name such as "
            "'auto', a ratio, a dict of class sizes, or a function of y that returns such a dict."
        )

    target_sizes = {data.encode_label(label): size for label, size in sizes_by_label.items()}
    for class_code, target_size in target_sizes.items():
        _check_target_size(target_size, class_code, data, is_oversampling=is_oversampling)
    return {code: int(target_sizes[code]) for code in sorted(target_sizes)}


def _check_target_size(
    target_size: Any, class_code: int, data: SamplerData, *, is_oversampling: bool
) -> None:
    """Raise InputError unless `target_size` is an integer that the sampler can reach."""
    class_size = data.class_sizes[class_code]
    if is_oversampling:
        is_valid = isinstance(target_size, Integral) and int(target_size) >= class_size
        requirement = f"only adds rows: give an integer of at least {class_size}"
    else:
        is_valid = isinstance(target_size, Integral) and 0 <= int(target_size) <= class_size
        requirement = f"only removes rows: give an integer from 0 to {class_size}"

    if not is_valid:
        raise InputError(
            f"`sampling_strategy` requests {target_size!r} rows of "
            f"{data.format_class(class_code)}, which has {class_size}. This sampler {requirement}."
        )
