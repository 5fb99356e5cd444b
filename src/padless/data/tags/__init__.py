"""Words and their entity tags."""
