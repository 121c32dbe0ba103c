"""Optimisers: immutable descriptions. Their moments live in the network."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from ._description import Description
from ._options import real_number


class Rule(NamedTuple):
    """An optimiser's options for the update kernel, and the vectors of state that it keeps."""

    options: dict[str, Any]
    moments: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Optimizer(Description):
    """The base of all optimisers."""

    learning_rate: float

    def __post_init__(self) -> None:
        self._settle(learning_rate=real_number(self.learning_rate, "learning_rate"))

    def _rule(self) -> Rule:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class SGD(Optimizer):
    """Stochastic gradient descent: ``v = momentum * v + g``, then ``w -= learning_rate * v``.

    Parameters
    ----------
    learning_rate : float
    momentum : float, from 0 to below 1
    nesterov : bool
        Step along ``g + momentum * v`` instead of ``v``.
    """

    learning_rate: float = 0.01
    momentum: float = 0.0
    _: KW_ONLY
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(momentum=real_number(self.momentum, "momentum", 0, 1), nesterov=bool(self.nesterov))
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov=True needs a momentum above 0, such as 0.9.")

    def _rule(self) -> Rule:
        options = {"momentum": self.momentum, "nesterov": self.nesterov}
        return Rule(options, ("moment",) if self.momentum else ())


@dataclass(frozen=True, repr=False)
class Adam(Optimizer):
    """Adam, with bias correction.

    Parameters
    ----------
    learning_rate : float
    beta1, beta2 : float, from 0 to below 1
        The decay of the running means of the gradient and of its square.
    epsilon : float
        Added to the root of the latter.
    """

    learning_rate: float = 1e-3
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(
            beta1=real_number(self.beta1, "beta1", 0, 1),
            beta2=real_number(self.beta2, "beta2", 0, 1),
            epsilon=real_number(self.epsilon, "epsilon", 1e-30),
        )

    def _rule(self) -> Rule:
        options = {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}
        return Rule(options, ("moment", "square"))
