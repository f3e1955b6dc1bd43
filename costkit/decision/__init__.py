"""Costs, thresholds, constraints, metrics and calibration, as functions of arrays."""
