"""Monitoring of a deployed policy on new rows: metrics, comparisons with refits, a verdict."""
