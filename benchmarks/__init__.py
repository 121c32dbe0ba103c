"""Timings beside the NumPy reference and the tuned peers. Tests never need them."""
