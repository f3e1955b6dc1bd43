"""A typed table with its labels, weights, groups and costs, and the audit of its columns."""
