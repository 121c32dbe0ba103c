"""Finds GELU where it is spelled out, as it must be before operator set 20."""

import math

from .graph import Graph, Node


def fuse_gelu(graph: Graph) -> None:
    """Make one node of each ``0.5 * x * (1 + erf(x / √2))``, in any order of its factors."""
    producers = {node.output: node for node in graph.nodes}

    def operands(name: str, operator: str) -> list[str]:
        node = producers.get(name)
        return node.inputs if node and node.operator == operator else []

    def besides(names: list[str], number: float) -> list[str]:
        """The other names, if exactly one is this number."""
        others = [
            name
            for name in names
            if (value := graph.constants.get(name)) is None
            or value.size != 1
            or not math.isclose(value.item(), number, rel_tol=1e-7)
        ]
        return others if len(others) == len(names) - 1 else []

    def is_gate(name: str, x: str) -> bool:
        """Whether this is ``1 + erf(x / √2)``."""
        return any(
            (operands(z, "Div")[:1] == besides(operands(z, "Div"), math.sqrt(2)) == [x])
            or besides(operands(z, "Mul"), math.sqrt(0.5)) == [x]
            for erf in besides(operands(name, "Add"), 1)
            for z in operands(erf, "Erf")
        )

    def argument(product: list[str]) -> str | None:
        for inner, outer in (product, product[::-1]):
            pair = besides([*operands(inner, "Mul"), outer], 0.5)
            if len(pair) == 2:
                for x, gate in (pair, pair[::-1]):
                    if is_gate(gate, x):
                        return x
        return None

    graph.nodes = [
        Node("Gelu", [x], node.output, node.opset)
        if node.operator == "Mul" and (x := argument(node.inputs))
        else node
        for node in graph.nodes
    ]
