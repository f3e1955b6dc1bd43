"""One model of a policy, with the encoder before it and the calibration after it."""

from typing import NamedTuple

from costkit.decision.arrays import Floats
from costkit.decision.calibration import Calibration, Probabilities
from costkit.features.columns import ColumnView
from costkit.features.table import TableEncoder
from costkit.models.model import Model


class CalibratedModel(NamedTuple):
    """The three steps from a table's columns to calibrated probabilities."""

    encoder: TableEncoder
    model: Model
    calibration: Calibration

    def predict(self, columns: ColumnView) -> Probabilities:
        """Return the probabilities of rows that are not encoded yet."""
        return self.predict_encoded(self.encoder.transform(columns))

    def predict_encoded(self, X: Floats) -> Probabilities:
        """Return the probabilities of rows that `encoder` has transformed."""
        log_odds = self.model(X, self.calibration.blend_weights)
        return self.calibration(log_odds)
