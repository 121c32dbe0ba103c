"""How large a model may be, so that a small file cannot ask for much time or memory."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, count: int) -> None:
        if count > self.most:
            raise ValueError(
                f"The model has {count:,} {self.what}, over the limit of {self.most:,}; "
                "use a smaller one."
            )


LAYERS = Limit(10_000, "layers")
BRANCHES = Limit(10_000, "joined branches")
DEPTH = Limit(64, "levels of nested branches")
AXES = Limit(32, "axes in one tensor")
ROW = Limit(1 << 40, "values in one tensor")
LABEL_PADDING = Limit(1 << 24, "characters of padding to make its labels equally long")

# For ONNX alone. ResNet-18 uses under a fortieth of each.
FILE_BYTES = Limit((1 << 31) - 1, "bytes in one file")  # protobuf's own
NODES = Limit(20_000, "nodes")
INPUTS = Limit(256, "inputs to one node")
TENSOR = Limit(1 << 26, "values in one tensor")
VALUES = Limit(1 << 30, "values in its constants and in one row's tensors")


def made_from(stored: int) -> Limit:
    """On the arrays that an import makes from a file that holds so many values."""
    return Limit((1 << 22) + 16 * stored, f"values made from the {stored:,} in its file")
