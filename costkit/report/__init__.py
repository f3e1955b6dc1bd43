"""Text, checks, figures and pages, built from result records without access to the data."""
