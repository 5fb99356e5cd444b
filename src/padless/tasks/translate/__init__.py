"""Any text to any other text."""
