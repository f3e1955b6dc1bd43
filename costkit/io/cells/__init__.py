"""Parsing of raw cells into numbers, dates, categories and text."""
