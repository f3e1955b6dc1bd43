"""The folds of an evaluation, and the tests that find the rows to keep in one fold."""
