"""How weights start."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from .._arrays import Array

type Init = Literal["auto", "fan_in", "fan_out", "glorot", "zeros"]
INITS: tuple[str, ...] = get_args(Init.__value__)


@dataclass(frozen=True, eq=False, repr=False)
class Start:
    """A distribution, normal or uniform, by its mean and standard deviation."""

    mean: float = 0.0
    deviation: float = 0.0
    uniform: bool = False

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        if not self.deviation:
            return np.full(size, self.mean)
        if self.uniform:
            return self.mean + math.sqrt(3) * self.deviation * rng.uniform(-1, 1, size)
        return rng.normal(self.mean, self.deviation, size)


def start_for(init: Init, before_rectifier: bool, fan_in: float, fan_out: float) -> Start:
    """He's normal keeps the variance through a ReLU: forward with fan_in, backward with fan_out."""
    if init == "auto":
        init = "fan_in" if before_rectifier else "glorot"
    return {
        "fan_in": Start(deviation=math.sqrt(2 / fan_in)),
        "fan_out": Start(deviation=math.sqrt(2 / fan_out)),
        "glorot": Start(deviation=math.sqrt(2 / (fan_in + fan_out)), uniform=True),
        "zeros": Start(),
    }[init]
