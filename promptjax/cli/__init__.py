"""The command line: one thin absl command a file."""
