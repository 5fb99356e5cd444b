"""Faster parts, swapped into a whole model from outside: for training on a CPU, and for GPUs."""
