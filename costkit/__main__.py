"""The entry point of `python -m costkit`."""

from costkit.cli import main

main()
