"""Turns operations on tensors into a plan for the executor.

Operations (`dense`, `convolution`, `pooling` and the rest) append steps to a `Program` and fuse
with their neighbours; `schedule` groups the steps into stages; `arena` gives every buffer an
address.
"""
