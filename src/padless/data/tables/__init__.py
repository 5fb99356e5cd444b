"""Tables, however they were saved, as rows of strings."""
