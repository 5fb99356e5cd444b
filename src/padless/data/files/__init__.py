"""Files as bytes and lines, on their way in and out."""
