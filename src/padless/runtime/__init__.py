"""Running a model: on which back end and threads, and the loop that decodes."""
