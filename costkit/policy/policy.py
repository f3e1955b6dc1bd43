"""The public `Policy`: the stored data with methods to load it, save it and predict."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from costkit.errors import CostkitWarning, InputError
from costkit.io.staging import write_files
from costkit.policy.data import PolicyData
from costkit.policy.serialization import deserialize, read_document, serialize, to_json
lazy from costkit.dataset.labels import parse_label_values
lazy from costkit.frames import convert_to_input_backend, find_frame_column, is_non_pandas_data
lazy from costkit.io.record import parse_record
lazy from costkit.policy.predictor import Predictor
lazy from costkit.policy.single_row import RowDecider, validate_row
lazy from costkit.policy.streaming import StreamingPredictor, predict_frame


class Policy(PolicyData, frozen=True, dict=True):
    """Decides new rows at any cost ratio. It comes from `evaluate` or from `Policy.load`.

    Examples
    --------
    >>> from costkit import evaluate, make_fraud
    >>> policy = evaluate(make_fraud(), "outcome", treatments="none").policy
    >>> predictions = policy.predict(make_fraud(500, seed=1), ratio=100, capacity=10)
    >>> predictions["decision"].value_counts().to_dict()
    {'ok': 490, 'fraud': 10}
    """

    def __repr__(self) -> str:
        return f"<Policy that decides among {self.costs.actions} from {len(self.types)} columns>"

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Load a policy of this or any earlier version. No code is run from the file.

        Parameters
        ----------
        path : str or Path
            A ``policy.json``, or the directory that holds it.
        """
        return deserialize(read_document("policy", path), cls)

    def save(self, path: str | Path) -> None:
        """Write the policy as JSON, atomically.

        Parameters
        ----------
        path : str or Path
            The file to write.
        """
        text = to_json(serialize("policy", self))
        write_files(Path(path), {Path(path): text})
        self.warn_of_own_models()

    @property
    def estimators(self) -> dict[str, Any]:
        """The user estimators that it decides with, fitted to all rows, by "model/treatment"."""
        return {
            name: user_estimator.fitted.estimator
            for name, user_estimator in self.own_models.items()
            if user_estimator.fitted is not None
        }

    def own_scores(self, frame: Any) -> Any:
        """Return the score columns that the saved policy reads instead of calling `estimators`.

        Parameters
        ----------
        frame : DataFrame
            Rows with the columns that those estimators were fitted on.
        """
        score_columns: dict[str, np.ndarray] = {}
        for user_estimator in self.own_models.values():
            score_columns |= user_estimator.compute_score_columns(frame)
        return _build_output_frame(frame, score_columns)

    def warn_of_own_models(self) -> None:
        """Warn that a saved policy reads score columns instead of each of `estimators`."""
        for name in self.estimators:
            message = self.own_models[name].describe_score_columns(name)
            warnings.warn(message, CostkitWarning, stacklevel=3)

    def predict(
        self,
        frame: Any,
        ratio: float | str | None = None,
        *,
        history: Any = None,
        capacity: int | str | Mapping[str, int | str] | None = None,
        prevalence: float | None = None,
        time: str | None = None,
        reasons: int | None = None,
        accept_change: str | Sequence[str] = (),
    ) -> Any:
        """Return the columns `probability` and `decision`, with the frame's type and index.

        Labels have the type that they have in the frame or in the training table. A column that
        was read differently than in training gives a warning. An important column that violates
        its training profile raises an `InputError`.

        Parameters
        ----------
        frame : DataFrame
            Rows, in pandas, polars or Arrow, with the columns that the policy uses.
        ratio : float or str, optional
            False alarm : miss, as 100 or "1:100". By default the first one evaluated.
        history : DataFrame, str or Path, optional
            For a policy evaluated with `entity`: the log so far, with the labels that are known.
            Rows of `frame` that come after it extend it.
        capacity : int, str or dict, optional
            Flag at most this many rows, a percentage such as "5%", or "50/day": those that save
            the most. Among more actions, give one by action. It adds `expected_saving` and `rank`.
        prevalence : float, optional
            A known new fraction of positives.
        time : str, optional
            The dates for a capacity per period. By default the `time` column of the evaluation.
        reasons : int, optional
            Add this many columns with each row's main reasons, from `reason_1` on.
        accept_change : str or sequence of str, default ()
            Columns that are known to have changed, and should raise no error.
        """
        if not isinstance(frame, pd.DataFrame) and not is_non_pandas_data(frame):
            raise InputError(
                f"Pass a DataFrame, not {type(frame).__name__}. For a file, use costkit.predict."
            )
        predictor = Predictor.from_request(
            self,
            ratio,
            capacity=capacity,
            prevalence=prevalence,
            time=time,
            reasons=reasons,
            accept_change=accept_change,
        )
        streaming_predictor, history_notes = StreamingPredictor(predictor).load_history(
            history, frame
        )
        predictions, notes = predict_frame(streaming_predictor, frame)
        for note in history_notes + notes:
            warnings.warn(note, CostkitWarning, stacklevel=2)
        columns = predictor.build_output_columns(predictions, self._find_action_values(frame))
        return _build_output_frame(frame, columns)

    def decide_one(
        self,
        row: Mapping[str, Any],
        ratio: float | str | None = None,
        *,
        prevalence: float | None = None,
        reasons: int | None = None,
    ) -> dict[str, Any]:
        """Return what `predict` gives for one row, as a dict. It is fast and thread-safe.

        Parameters
        ----------
        row : dict
            A value for each column that the policy uses. None is a missing value.
        ratio, prevalence, reasons : optional
            As for `predict`.

        Examples
        --------
        >>> from costkit import evaluate, make_fraud
        >>> policy = evaluate(make_fraud(), "outcome", treatments="none").policy
        >>> policy.decide_one(make_fraud(1, seed=1).iloc[0].to_dict())["decision"]
        'ok'
        """
        validate_row(row)
        if self.history is not None:
            raise InputError(
                "This policy has history features, which one row cannot supply. Use "
                "OnlinePolicy(policy, history=log).decide_one, or predict with `history`."
            )
        predictor = self._row_decider.get_predictor(ratio, prevalence, reasons)
        return self._row_decider.decide(predictor, row, parse_record(row, self.types), {})

    @cached_property
    def _row_decider(self) -> RowDecider:
        return RowDecider(self)

    def _find_action_values(self, frame: Any) -> Sequence[object]:
        """Return each action's output value, typed like the labels in `frame` if it has any."""
        action_values = self.action_values
        labels = find_frame_column(frame, self.target)
        if labels is not None and labels.notna().any():
            action_values = parse_label_values(self.costs.actions, labels)
        return action_values or self.costs.actions


def _build_output_frame(input_frame: Any, columns: dict[str, np.ndarray]) -> Any:
    """Return `columns` as a frame with the library and the index of `input_frame`."""
    if isinstance(input_frame, pd.DataFrame):
        index = input_frame.index
    else:
        index = pd.RangeIndex(len(input_frame))
    return convert_to_input_backend(input_frame, pd.DataFrame(columns, index=index))
