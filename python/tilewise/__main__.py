"""`python -m tilewise` is the command."""

from tilewise._command import main

main()
