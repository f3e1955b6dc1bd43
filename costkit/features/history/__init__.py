"""Features of what the same card, terminal or customer did before a row.

`definitions` states each feature once, in terms of the windows in `streams`. `index` supplies those
windows for many rows of a whole log, and `store` for one row of a live log.
"""
