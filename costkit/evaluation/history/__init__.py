"""Builds the history features of a training log, and selects those that predict later rows."""
