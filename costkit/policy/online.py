"""`OnlinePolicy`: a policy that keeps each entity's recent history in memory."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from costkit.errors import CostkitWarning
from costkit.io.options import ReadOptions
from costkit.io.record import parse_record
from costkit.io.sources import Source
from costkit.policy.history import UNUSED_HISTORY_NOTE, read_history
from costkit.policy.live_log import LiveLog
from costkit.policy.policy import Policy
from costkit.policy.predictor import Predictor
from costkit.policy.single_row import RowDecider, validate_row


class OnlinePolicy:
    """Decides a live stream of events by a policy that was evaluated with `entity`.

    It gives the probabilities of `Policy.predict` on the same log. Its memory holds only the events
    within the policy's windows, and threads may share it.

    Parameters
    ----------
    policy : Policy, str or Path
        The policy, its file, or the directory that holds it.
    history : DataFrame, str or Path
        The log up to now, with the labels that are known.
    accept_change : str or sequence of str, default ()
        As for `Policy.predict`.

    Examples
    --------
    >>> from costkit import OnlinePolicy, evaluate, make_card_log
    >>> log = make_card_log(40)
    >>> past, event = log.iloc[:-1], log.iloc[-1].drop("outcome").to_dict()
    >>> options = {"time": "time", "label_delay": "3d", "entity": ["card", "terminal"]}
    >>> policy = evaluate(past, "outcome", models="boosting", treatments="none", **options).policy
    >>> online = OnlinePolicy(policy, history=past)
    >>> online.decide_one(event)["decision"]
    'ok'
    >>> online.add_label(event, "ok")
    """

    def __init__(
        self,
        policy: Policy | str | Path,
        history: Source | None = None,
        *,
        accept_change: str | Sequence[str] = (),
    ) -> None:
        self.policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        self._decider = RowDecider(self.policy)
        self._lock = Lock()
        self._log = None

        spec = self.policy.history
        request = Predictor.from_request(self.policy, None, accept_change=accept_change)
        notes = [] if history is None else [UNUSED_HISTORY_NOTE]
        if spec is not None:
            past_events, notes = read_history(spec, request, history, ReadOptions())
            self._log = LiveLog(spec, past_events, request.accepted_columns)
        for note in notes:
            warnings.warn(note, CostkitWarning, stacklevel=2)

    def decide_one(
        self,
        row: Mapping[str, Any],
        ratio: float | str | None = None,
        *,
        prevalence: float | None = None,
        reasons: int | None = None,
        add_event: bool = True,
    ) -> dict[str, Any]:
        """Decide an event, and then add it to the history. If this raises, nothing is added.

        Parameters
        ----------
        row : dict
            A value for each column that the policy uses. A label, if it has one, is used once the
            label delay has passed.
        ratio, prevalence, reasons : optional
            As for `Policy.predict`.
        add_event : bool, default True
            False leaves the history unchanged, as for a retry or to explain a decision.
        """
        validate_row(row)
        predictor = self._decider.get_predictor(ratio, prevalence, reasons)
        record = parse_record(row, self.policy.types)
        if self._log is None:
            return self._decider.decide(predictor, row, record, {})

        event = self._log.convert_row(row, record)
        with self._lock:
            features = self._log.compute_features(event)
            decision = self._decider.decide(predictor, row, record, features)
            if add_event:
                self._log.add_event(event)
        return decision

    def add_label(self, row: Mapping[str, Any], label: object) -> None:
        """Record the label of an earlier event, or correct it.

        It affects only the events that are at least one label delay later than `row`.

        Parameters
        ----------
        row : dict
            The event, as it was decided or as it is in `history`.
        label : str, number or bool
            A value of the target column.
        """
        validate_row(row)
        if self._log is None or self._log.schema.labels is None:
            return
        labelled_row = {**row, self._log.schema.labels.column: label}
        event = self._log.convert_row(labelled_row, parse_record(row, self._log.schema.types))
        with self._lock:
            self._log.set_label(event)
