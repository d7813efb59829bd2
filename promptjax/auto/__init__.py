"""All that `auto` guesses, kept apart so that the named methods stay exact."""

# Raised whenever `auto` would answer otherwise, so that a sweep reuses no stale cell.
REVISION = 7
