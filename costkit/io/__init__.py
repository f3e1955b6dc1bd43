"""Reading files into typed columns, and writing tables. Independent of the models."""
