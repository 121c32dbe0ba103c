"""Models to and from ONNX files. docs/onnx.md says what is carried over."""

from .._extras import needing

with needing("onnx", "Reading or writing an ONNX model"):
    import onnx  # noqa: F401

from .exporting import save
from .importing import load

__all__ = ["load", "save"]
