"""L-BFGS on a linear autoencoder of the ORL faces, beside PyTorch's.

Run as ``python -m benchmarks.autoencoder FOLDER``. Both start from the same weights, on centred
pixels, with a history of 10, and stop within 1% of the least possible error.
"""

import argparse
import functools

import numpy as np

import fastnn as nn

from .timing import PEER_ENVIRONMENT, Contender, Job, race

UNITS = 77


def faces(folder: str) -> np.ndarray:
    """From 0 to 1, and averaged 2×2."""
    images = nn.datasets.load_image_folder(folder)[0] / 255
    count, height, width = images.shape[:3]
    return (
        images.reshape(count, height // 2, 2, width // 2, 2)
        .mean(axis=(2, 4))
        .reshape(count, -1)
        .astype(np.float32)
    )


def fresh(x: np.ndarray) -> nn.Autoencoder:
    return nn.Autoencoder(x.shape[1], UNITS, None, scale=1.0)


def with_fastnn(x: np.ndarray, iterations: int) -> list[float]:
    return fresh(x).fit(x, epochs=iterations, optimizer=nn.LBFGS(), progress=False).loss


def with_torch(x: np.ndarray, iterations: int) -> list[float]:
    import torch

    torch.set_flush_denormal(True)
    weights = [torch.tensor(value, requires_grad=True) for value in fresh(x).parameters.values()]
    rows, errors = torch.tensor(x - x.mean(axis=0)), {}
    optimizer = torch.optim.LBFGS(weights, 1, iterations, 10**6, 0, 0, 10, "strong_wolfe")

    def cost() -> torch.Tensor:
        optimizer.zero_grad()
        outputs = torch.addmm(weights[3], torch.addmm(weights[1], rows, weights[0]), weights[2])
        value = torch.nn.functional.mse_loss(outputs, rows, reduction="sum") / len(rows)
        value.backward()
        errors[optimizer.state[weights[0]]["n_iter"]] = value.item() / rows.shape[1]
        return value

    optimizer.step(cost)
    return list(errors.values())[1:]


def make_job(library: str, x: np.ndarray, iterations: int) -> Job:
    return functools.partial(globals()[f"with_{library}"], x, iterations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    x = faces(parser.parse_args().folder)
    floor = (np.linalg.svdvals(x - x.mean(axis=0, dtype=float))[UNITS:] ** 2).sum() / x.size
    contenders, needed = {"fastnn": Contender(), "torch": Contender(PEER_ENVIRONMENT)}, {}
    for library, contender in contenders.items():
        errors = np.array(make_job(library, x, 700)())  # after each iteration
        needed[library] = int(np.flatnonzero(errors <= 1.01 * floor)[0]) + 1
        contender.prepare(make_job, library, x, needed[library])
    seconds = race(contenders, 3)
    for library, time in seconds.items():
        print(f"{library}: {needed[library]} iterations in {time:.2f} s")
    print(f"{seconds['torch'] / seconds['fastnn']:.2f}× PyTorch")


if __name__ == "__main__":
    main()
