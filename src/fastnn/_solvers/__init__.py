"""Minimisers of smooth functions, which know nothing of networks or regressions.

Each is a generator of `Iterate`s, from the start onwards, that ends when it can get no further.
"""
