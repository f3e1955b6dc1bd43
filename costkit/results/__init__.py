"""Frozen, typed records, from which the JSON files, the reports and `Result` are built."""
