"""Numba kernels on NumPy arrays, each a fast stand-in for one part of the model."""
