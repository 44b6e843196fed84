"""Set-up and checks that the Makefile runs. None of this ships in the wheel."""
