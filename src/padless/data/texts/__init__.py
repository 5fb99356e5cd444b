"""The texts, pairs and labels in a user's files and objects."""
