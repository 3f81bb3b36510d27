"""The commands that score files, make test cases and show test runs."""
