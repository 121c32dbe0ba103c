"""Every operation beside PyTorch, with equal allocator settings: ``-m benchmarks.kernels``."""

import argparse
import itertools

from fastnn import ops

from .calls import CALLS, LOSSES
from .timing import PEER_ENVIRONMENT, Contender, Job, race


def fastnn_job(size: str, number: int, direction: str, dtype: str) -> Job:
    return getattr(CALLS[size][number], direction)(ops, dtype)


def torch_job(size: str, number: int, direction: str, dtype: str) -> Job:
    import torch

    call, functional = CALLS[size][number], torch.nn.functional
    tensors = [torch.from_numpy(array) for array in call.arrays(dtype)]
    for i, order in enumerate([(0, 3, 1, 2), (3, 2, 0, 1)][: len(tensors)]):
        if tensors[i].ndim == 4:
            tensors[i] = tensors[i].permute(order).contiguous(memory_format=torch.channels_last)
    if call.name in LOSSES:
        tensors[0].requires_grad_()
        return lambda: torch.autograd.grad(call.in_torch(functional, *tensors), tensors[0])
    if direction == "forward":
        return lambda: call.in_torch(functional, *tensors)
    y = call.in_torch(functional, *(tensor.requires_grad_() for tensor in tensors))
    grad = torch.ones_like(y)
    return lambda: torch.autograd.grad(y, tensors, grad, retain_graph=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="only operations whose name has this")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    # Both use OpenMP, whose idle threads soon sleep.
    contenders = {
        make: Contender(PEER_ENVIRONMENT, seconds=0.03) for make in (fastnn_job, torch_job)
    }
    print(
        "| Large call | forward, ms | × PyTorch | backward, "
        "ms | × PyTorch | small: forward × | backward × |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for number, call in enumerate(CALLS["large"]):
        if options.match not in call.name:
            continue
        cells = []
        for size, direction in itertools.product(("large", "small"), ("forward", "backward")):
            if direction == "backward" and not hasattr(ops, f"{call.name}_backward"):
                cells += [""] * (1 + (size == "large"))
                continue
            for make, contender in contenders.items():
                contender.prepare(make, size, number, direction, options.dtype)
            ours, theirs = race(contenders, options.turns).values()
            cells += [f"{1e3 * ours:.3g}"] * (size == "large") + [f"{theirs / ours:.2f}"]
        print(f"| {call.title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
