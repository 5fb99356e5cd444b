"""Finding the entities in a text: names, places and the like."""
