"""The library function behind each command, from an input table to the output files."""
