"""Performance per segment (`segment`)."""

import numpy as np
import pandas as pd
import pytest

from costkit.evaluation.diagnostics.binning import bin_column

from samples import evaluate_table, get_check, make_payments


def get_segments_by_value(result):
    return {segment.value: segment for segment in result.evaluation.scenarios[0].segments}


def test_segments_of_a_dropped_column_reveal_miscalibration():
    table, _ = make_payments(3000)
    result = evaluate_table(table, models="logistic", ratios=10, drop="channel", segment="channel")
    is_flagged = result.out_of_fold()["decision"] == "fraud"
    is_fraud = table["label"] == "fraud"
    is_web = table["channel"] == "web"

    segments = get_segments_by_value(result)
    assert segments["web"].row_count == is_web.sum()
    assert segments["web"].worse_metrics == ["calibration"]
    assert segments["web"].recall == pytest.approx(is_flagged[is_web & is_fraud].mean())

    total_cost = sum(segment.row_count * segment.cost_per_row for segment in segments.values())
    assert total_cost == pytest.approx(len(table) * result.at().cost_per_row.value)


def test_only_the_segment_with_a_low_recall_is_reported():
    table, _ = make_payments(8000)
    table["region"] = np.random.default_rng(1).choice(list("abcdef"), len(table))
    table.loc[table["region"] == "c", ["a", "b"]] = 0.0
    result = evaluate_table(table, models="logistic", segment=["region", "amount"], ratios=5)

    segments = result.evaluation.scenarios[0].segments
    (reported_segment,) = [segment for segment in segments if segment.worse_metrics]
    assert reported_segment.value == "c"
    assert reported_segment.worse_metrics == ["recall"]
    assert "Where “region” is “c”" in get_check(result, "segments").message

    amount_quartiles = segments[6:]
    assert [segment.row_count for segment in amount_quartiles] == pytest.approx([2000] * 4, abs=5)


def test_segment_without_positives_has_no_recall_and_no_warning():
    table, _ = make_payments()
    is_staff = (table["label"] == "ok") & (table["a"] < -1.5)
    table["kind"] = np.where(is_staff, "staff", "customer")
    result = evaluate_table(table, models="logistic", segment="kind", drop="kind", ratios=10)

    segments = get_segments_by_value(result)
    assert segments["staff"].recall is None
    assert segments["staff"].worse_metrics == []
    assert segments["customer"].recall == pytest.approx(result.at().recall)


def test_bin_column_gives_distinct_names_to_close_bin_edges():
    years = pd.Series(np.arange(2001.0, 2025))
    bins = bin_column(years, 4, 24)
    assert bins.categories[:2].tolist() == ["up to 2006", "2007 to 2012"]
