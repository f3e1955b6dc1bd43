"""The interface between feature definitions and the two representations of a log.

The point-in-time rule: a window of a row at time t holds events from t - length up to, but not
including, t. If its stream depends on labels, both ends move back by the label delay, and an event
that is exactly one delay old is included.

Every quantity is an array with one entry per row, or a scalar if there is a single row.
"""

from typing import Any, Literal, NamedTuple, Protocol

from costkit.dataset.labels import UNLABELLED
from costkit.features.history.events import Events, EventSchema

type Subset = Literal["all", "labelled", "positive", "negative"]


class Stream(NamedTuple):
    """The events of `subset` that have a row's values in the `entity` columns.

    Without `entity`, those are all events of the log. An event without a value in `column` is
    excluded.
    """

    entity: tuple[str, ...]
    subset: Subset = "all"
    column: str | None = None

    def includes(self, events: Events) -> Any:
        """Return whether each event belongs to the stream of its own entity."""
        match self.subset:
            case "all":
                is_included = True
            case "labelled":
                is_included = events.labels != UNLABELLED
            case "positive":
                is_included = events.labels == 1
            case "negative":
                is_included = events.labels == 0
        for name in (*self.entity, self.column):
            if name is not None:
                # Only NaN differs from itself, and the comparison is fast for scalars too.
                is_included = is_included & (events.values[name] == events.values[name])
        return is_included


class Window(Protocol):
    """The events of one stream in one interval before each row. Times are NaN if it is empty."""

    @property
    def event_count(self) -> Any: ...

    @property
    def first_time(self) -> Any: ...

    @property
    def last_time(self) -> Any: ...

    @property
    def total(self) -> Any:
        """The sum of the stream's `column`, in multiples of its resolution."""

    @property
    def distinct_count(self) -> Any:
        """The number of distinct values of the stream's `column`."""

    def select_after(self, time: Any) -> Window:
        """Return the part that is later than `time`, or all of it where `time` is NaN."""


class Past(Protocol):
    """What a log knows about the time before some `rows`."""

    schema: EventSchema
    rows: Events

    def select_window(self, stream: Stream, length: float) -> Window:
        """Return the window of `length` days, or units of the numeric time."""
