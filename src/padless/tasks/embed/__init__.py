"""A vector for each text, such that texts alike in meaning lie close."""
