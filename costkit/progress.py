"""The callback interface through which long-running functions report progress."""


class Progress:
    """Ignores all events. Subclass it to receive those of `evaluate`, `predict` or `resample`.

    Examples
    --------
    >>> from costkit import Progress
    >>> class Printed(Progress):
    ...     def step(self, stage, done, total=None):
    ...         print(f"{stage}: {done} of {total}")
    >>> Printed().step("Fitting", 3, 35)
    Fitting: 3 of 35
    """

    def step(self, stage: str, done: int, total: int | None = None) -> None:
        """Report that `done` of the `total` steps of `stage` are finished. `total` may be None."""

    def note(self, text: str) -> None:
        """Report that some input was decoded, assumed or excluded."""


SILENT_PROGRESS = Progress()
