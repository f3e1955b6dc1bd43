"""Identifiers of models and strategies. They are strings only in saved files and in text."""

from enum import Enum
from typing import NamedTuple

UNTREATED = "none"

EXPECTED_COST = "expected-cost"
COST_TUNED = "cost-tuned"
F1_TUNED = "f1-tuned"
# Both take the correct action for the most probable class: the first is for binary costs.
DEFAULT_THRESHOLD = "0.5"
MOST_PROBABLE = "likeliest"
_RULE_NAMES = (EXPECTED_COST, COST_TUNED, F1_TUNED, DEFAULT_THRESHOLD, MOST_PROBABLE)

BUILT_IN_MODEL_NAMES = ("blend", "boosting", "logistic", "points")
_SCORE_PREFIX = "score:"


class SourceKind(Enum):
    """Where a model's scores come from."""

    BUILT_IN = "built-in model"
    USER_ESTIMATOR = "user estimator"
    SCORE_COLUMN = "score column"


class ModelId(NamedTuple):
    """A model under a treatment, such as "blend/none". A score column's `name` is the column's."""

    source: SourceKind
    name: str
    treatment: str = UNTREATED

    @classmethod
    def parse(cls, text: str) -> ModelId:
        """Return the identifier whose `str` is `text`, as a saved file stores it."""
        name, _, treatment = text.rpartition("/")
        if name.startswith(_SCORE_PREFIX):
            return cls(SourceKind.SCORE_COLUMN, name.removeprefix(_SCORE_PREFIX), treatment)
        if name in BUILT_IN_MODEL_NAMES:
            return cls(SourceKind.BUILT_IN, name, treatment)
        return cls(SourceKind.USER_ESTIMATOR, name, treatment)

    @property
    def display_name(self) -> str:
        """The model's name in results and reports, without the treatment."""
        if self.source is SourceKind.SCORE_COLUMN:
            return _SCORE_PREFIX + self.name
        return self.name

    @property
    def is_blend(self) -> bool:
        return self.source is SourceKind.BUILT_IN and self.name == "blend"

    def with_treatment(self, treatment: str) -> ModelId:
        return self._replace(treatment=treatment)

    def __str__(self) -> str:
        return f"{self.display_name}/{self.treatment}"


class StrategyId(NamedTuple):
    """A model with a decision rule, such as "blend/none/expected-cost".

    A baseline has no `model`, and its `rule` is its whole name, such as "flag-none".
    """

    model: ModelId | None
    rule: str

    @classmethod
    def parse(cls, text: str) -> StrategyId:
        """Return the identifier whose `str` is `text`, as a saved file stores it."""
        model_text, _, rule = text.rpartition("/")
        if rule not in _RULE_NAMES:
            return cls(None, text)
        return cls(ModelId.parse(model_text), rule)

    @property
    def model_name(self) -> str | None:
        return None if self.model is None else self.model.display_name

    @property
    def is_default(self) -> bool:
        """Whether it has neither a treatment nor a tuned threshold."""
        is_untreated = self.model is not None and self.model.treatment == UNTREATED
        return is_untreated and self.rule == EXPECTED_COST

    def __str__(self) -> str:
        if self.model is None:
            return self.rule
        return f"{self.model}/{self.rule}"
