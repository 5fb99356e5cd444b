"""Tables of stamped numbers to regular series."""
