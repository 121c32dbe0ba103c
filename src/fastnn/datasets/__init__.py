"""Reads data sets from files that you already have. Nothing is downloaded."""

from ._idx import load_idx_folder, read_idx
from ._images import load_image_folder

__all__ = ["load_idx_folder", "load_image_folder", "read_idx"]
