"""Users' files to clean records, and records to tokens."""
