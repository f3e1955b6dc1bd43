"""Readers that open each supported format as a `RawTable`."""
