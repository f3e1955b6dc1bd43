"""Stratified sampling of tables that have more than `max_rows` rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from costkit.errors import InputError
from costkit.io.formats import delimited
from costkit.io.loading import load_table
from costkit.io.raw import RawBatch
from costkit.io.subsample import StratifiedReservoir

ROW_COUNT = 20_000


@pytest.fixture(scope="module")
def frame():
    labels = np.random.default_rng(0).choice(["no", "NO", "yes"], ROW_COUNT, p=[0.9, 0.09, 0.01])
    return pd.DataFrame({"row": np.arange(ROW_COUNT), "y": labels})


def test_sample_keeps_minority_class_and_weights_sum_to_row_count(frame):
    table = load_table(frame, target="y", max_rows=2000, keep_raw=True)

    minority_mask = (table.frame["y"] == "yes").to_numpy()
    assert len(table.frame) == 2000
    assert list(table.frame["row"][minority_mask]) == list(frame["row"][frame["y"] == "yes"])
    assert set(table.weights[minority_mask]) == {1}
    assert table.weights.sum() == pytest.approx(ROW_COUNT)
    assert table.frame["row"].is_monotonic_increasing
    assert table.raw_cells["row"].to_pylist() == list(table.frame["row"])
    assert any("2,000 of 20,000" in note for note in table.notes)


def test_sample_is_uniform_and_depends_on_seed_but_not_batch_size(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 5000)
    path = tmp_path / "t.csv"
    frame.to_csv(path, index=False)
    reported_row_counts = []

    sample = load_table(path, target="y", max_rows=2000, progress=reported_row_counts.append).frame

    single_batch_sample = load_table(frame, target="y", max_rows=2000).frame
    other_seed_sample = load_table(frame, target="y", max_rows=2000, seed=1).frame
    pd.testing.assert_frame_equal(sample, single_batch_sample)
    assert not sample.equals(other_seed_sample)

    bin_counts, _ = np.histogram(sample["row"], bins=4)
    assert bin_counts == pytest.approx([500] * 4, abs=70)
    assert len(reported_row_counts) > 10
    assert reported_row_counts[-1] == ROW_COUNT


def test_table_within_max_rows_is_not_sampled(frame):
    table = load_table(frame, target="y", max_rows=ROW_COUNT)
    assert len(table.frame) == ROW_COUNT
    assert table.weights is None


def test_majority_classes_split_remaining_rows_equally():
    frame = pd.DataFrame({"y": ["a"] * 5000 + ["b"] * 900 + ["c"] * 100 + [None] * 20})
    table = load_table(frame, target="y", max_rows=1000)
    assert table.frame["y"].value_counts().to_dict() == {"a": 440, "b": 440, "c": 100}
    assert table.weights[table.frame["y"] == "b"].sum() == pytest.approx(900)


def test_reservoir_memory_is_bounded():
    reservoir = StratifiedReservoir(max_rows=1000, seed=0)
    initial_bytes = pa.total_allocated_bytes()
    peak_bytes = 0
    for _ in range(200):
        cells = pa.table({"x": pa.repeat(1.5, 1000)})
        reservoir.add_batch(RawBatch(cells, np.arange(1000)), ["a"], np.zeros(1000, dtype=int))
        peak_bytes = max(peak_bytes, pa.total_allocated_bytes() - initial_bytes)
    assert peak_bytes < 10 * cells.nbytes


def test_sampling_rejects_target_with_too_many_classes(frame):
    with pytest.raises(InputError, match="too many to be labels"):
        load_table(frame, target="row", max_rows=2000)
