"""Turns operations on tensors into a plan for the executor.

Operations (`products`, `pooling`, `pointwise`, `rows`) append steps to a `Program` and fuse with
their neighbours; `schedule` groups the steps into stages; `arena` gives every buffer an address.
"""
