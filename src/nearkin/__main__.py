"""`python -m nearkin` is the command."""

from nearkin.cli import main

main()
