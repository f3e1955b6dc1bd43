"""Declaration, documentation, validation and inspection of estimator parameters."""

import inspect
import re
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal, dataclass_transform, get_args, get_origin

from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from costkit.errors import InputError

# A "name : type" line and the indented description below it.
_NUMPYDOC_ENTRY = re.compile(r"^(?P<name>\w+) : .*(\n {4}.*)+", re.MULTILINE)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
@dataclass(eq=False, repr=False)
class DataclassEstimator(BaseEstimator):
    """An estimator whose annotated attributes are its keyword-only parameters.

    In the docstring of a subclass, a line of comma-separated parameter names is replaced by the
    numpydoc entries that its base classes have for them. Every subclass can inherit these two:

    random_state : int, Generator, RandomState or None, default=None
        The random seed. An int gives the same result on every call.
    n_jobs : int or None, default=None
        The number of threads. By default, a large neighbour search uses the BLAS thread limit.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = _expand_inherited_entries(cls)
        # A subclass that declares no parameters keeps its own or its inherited `__init__`.
        if inspect.get_annotations(cls):
            dataclass(cls, kw_only=True, eq=False, repr=False)

    def _check_params(self) -> None:
        """Raise InputError if a parameter has an invalid value."""
        for parameter in fields(self):
            # `n_jobs` is the only int that may be negative.
            if parameter.name != "n_jobs":
                _check_against_annotation(parameter, getattr(self, parameter.name))


def _check_against_annotation(parameter: Field, value: Any) -> None:
    """Require an int to be at least 1, a float at least 0, and a Literal one of its choices."""
    if isinstance(value, str | None) and value == parameter.default:
        return

    name = parameter.name
    annotation = parameter.type
    if annotation in (int, int | None):
        if not (isinstance(value, Integral) and int(value) >= 1):
            raise InputError(f"{name}={value!r} is invalid. Give an integer of at least 1.")
    elif annotation in (float, float | str):
        if not (isinstance(value, Real) and float(value) >= 0):
            raise InputError(f"{name}={value!r} is invalid. Give a number of at least 0.")
    elif get_origin(annotation) is Literal:
        choices = get_args(annotation)
        if value not in choices:
            raise InputError(f"{name}={value!r} is invalid. Choose from {choices}.")


def _expand_inherited_entries(cls: type) -> str:
    """Return the docstring of `cls`, with each line of parameter names replaced by entries."""
    # The MRO is reversed so that a nearer base class overrides a more distant one.
    entries: dict[str, str] = {}
    for base in reversed(cls.__mro__[1:]):
        entries |= _parse_numpydoc_entries(base.__doc__ or "")

    lines: list[str] = []
    for line in inspect.cleandoc(cls.__doc__ or "").splitlines():
        names = line.split(", ")
        if all(name in entries for name in names):
            lines.extend(entries[name] for name in names)
        else:
            lines.append(line)
    return "\n".join(lines)


@cache
def _parse_numpydoc_entries(docstring: str) -> dict[str, str]:
    """Return the full text of each numpydoc entry in `docstring`, by parameter name."""
    matches = _NUMPYDOC_ENTRY.finditer(inspect.cleandoc(docstring))
    return {match["name"]: match[0] for match in matches}


def find_sample_weight_parameter(estimator: Any) -> str | None:
    """Return the keyword by which `estimator.fit` accepts sample weights, or None if it cannot.

    For a Pipeline, the keyword routes the weights to the final step.
    """
    if not hasattr(estimator, "steps"):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None

    final_name, final_step = estimator.steps[-1]
    final_keyword = find_sample_weight_parameter(final_step)
    # A sampler changes the rows but not the weights, so the two would be misaligned.
    has_sampler = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
    if final_keyword is None or has_sampler:
        return None
    return f"{final_name}__{final_keyword}"
