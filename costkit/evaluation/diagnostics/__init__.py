"""Diagnostics of a recommendation: curves, effects, segments and the current rule."""
