"""The deployable policy: its data, prediction, input validation, explanations and file formats."""
