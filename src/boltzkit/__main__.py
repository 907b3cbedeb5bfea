"""`python -m boltzkit` is the command line."""

from boltzkit.cli import main

main()
