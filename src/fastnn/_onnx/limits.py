"""How large an imported model may be. ResNet-18 uses under a fortieth of each limit."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, count: int) -> None:
        if count > self.most:
            raise ValueError(
                f"it has {count:,} {self.what}, over the limit of {self.most:,}; "
                "use a smaller model"
            )


FILE_BYTES = Limit((1 << 31) - 1, "bytes in one file")  # protobuf's own
NODES = Limit(20_000, "nodes")
LAYERS = Limit(10_000, "layers")
DEPTH = Limit(64, "levels of nested branches")
TENSOR = Limit(1 << 28, "values in one tensor")
VALUES = Limit(1 << 30, "values in its constants and in one row's tensors")
