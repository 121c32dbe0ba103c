"""Groups steps into stages. Every choice follows from shapes alone, never from the thread count.

Where it can, a thread takes a few rows through many steps while they are in its cache. A step with
large weights, or with too few rows to share out, gets a stage to itself and splits its results.
"""

from dataclasses import replace

from .._kernels.executor import LEAST_TASK_WORK, shares_for_sum
from .steps import MOVE_WORK, Buffer, Per, Role, Stage, Step

BLOCK_BYTES = 256 << 10  # of the rows that a thread has in hand: half of a small L2
MOST_BLOCK_ROWS = 192
RESIDENT_WEIGHT_BYTES = 192 << 10  # more than this does not stay in L2 beside the rows
PASSED_WEIGHT_BYTES = 48 << 10  # more trained weights are dear to pass between cores each step
AMPLE_POSITIONS = 32  # a weight used so often for one row is worth fetching for that row
FEW_ROWS = 8
AMPLE_SHARES = 32
SHARE_WORK = 400_000  # the least that is worth a share
SLAB_WORK = 200  # per value of its slabs, the least that makes a share worth summing


def schedule(steps: list[Step], rows: int, itemsize: int) -> list[Stage]:
    # Small preparations share a stage. Large ones wait until they are needed, to spare memory.
    early = [
        step for step in steps if step.role is Role.PREPARE and not _is_large(step.operands["y"])
    ]
    folds = [step for step in steps if step.role is Role.FOLD]
    stages = _side_by_side(folds, rows) + _side_by_side(early, rows)
    run: list[Step] = []  # steps that blocks of rows go through together
    waiting: list[Step] = []  # sums over the whole batch, which follow the run

    def end_run() -> None:
        totals: list[Step] = []
        if run:
            stages.append(_into_slabs(_depth_first(run, rows, itemsize), totals, itemsize))
        for shares in sorted({_shares_of_sum(step, rows, itemsize) for step in waiting}):
            group = [step for step in waiting if _shares_of_sum(step, rows, itemsize) == shares]
            stages.append(_into_slabs(_side_by_side(group, rows, shares)[0], totals, itemsize))
        stages.extend(_side_by_side(totals, rows))
        run.clear()
        waiting.clear()

    for step in steps:
        if step.role is Role.PREPARE and _is_large(step.operands["y"]):
            stages.extend(_side_by_side([step], rows))
        elif step.role is Role.SUM:
            shares = _likely_shares(step, _work([*run, step], rows), itemsize)
            (run if run and _suits_slabs(step, rows, shares) else waiting).append(step)
        elif step.role is Role.ROWS and not _needs_own_stage(step, rows):
            run.append(step)
        elif step.role in (Role.ROWS, Role.BARRIER):
            end_run()
            stages.extend(_side_by_side([step], rows, step.shares))
    end_run()
    return stages + _side_by_side([step for step in steps if step.role is Role.LAST], rows)


def sums_in_one_piece(step: Step, rows: int, itemsize: int) -> bool:
    """Whether this sum can have the whole batch at once, with no slabs."""
    return not _suits_slabs(step, rows) and _shares_of_sum(step, rows, itemsize) == 1


def is_light(packed: Buffer, batch_bytes: int) -> bool:
    """Whether each thread had better read all of these weights than another thread's rows."""
    return packed.size <= min(2 * RESIDENT_WEIGHT_BYTES, batch_bytes // 2)


def _work(steps: list[Step], rows: int) -> float:
    return sum(step.work * (rows if step.role in (Role.ROWS, Role.SUM) else 1) for step in steps)


def _row_bytes(step: Step) -> int:
    read = (buffer for name, buffer in step.operands.items() if name != step.seldom_read)
    return sum(buffer.size for buffer in read if buffer.per is Per.ROW)


def _is_large(buffer: Buffer) -> bool:
    return buffer.per is Per.CALL and buffer.size > RESIDENT_WEIGHT_BYTES


def _too_few_rows(step: Step, rows: int) -> bool:
    """Whether each of a few rows is worth splitting. If not, it had better stay on one core."""
    return rows < FEW_ROWS and step.work >= 2 * LEAST_TASK_WORK


def _needs_own_stage(step: Step, rows: int) -> bool:
    weight = step.operands.get("weight")
    rarely_used = weight is not None and _is_large(weight) and step.positions < AMPLE_POSITIONS
    if weight and step.options.get("packed") and is_light(weight, rows * _row_bytes(step)):
        rarely_used = False
    return rarely_used or step.whole_batch or step.shares > 1 or _too_few_rows(step, rows)


def _affordable_shares(work: float, slab_values: float) -> float:
    """How many shares repay their slabs. A second one halves the time, and so always does."""
    return max(work / (SHARE_WORK + SLAB_WORK * slab_values), min(2, work / SHARE_WORK))


def _likely_shares(step: Step, work: float, itemsize: int) -> float:
    """The shares of a run that takes in this sum. A large sum may not cut them down."""
    size = step.operands["dweight"].size
    if size > PASSED_WEIGHT_BYTES:
        return AMPLE_SHARES
    return min(AMPLE_SHARES, _affordable_shares(work, size / itemsize))


def _suits_slabs(step: Step, rows: int, shares: float = AMPLE_SHARES) -> bool:
    """Whether a slab for each share is less to move than the whole batch's operands."""
    slab_bytes = step.operands["dweight"].size * min(rows, shares)
    return slab_bytes <= rows * _row_bytes(step) and not (
        step.whole_batch or step.in_one_piece or _too_few_rows(step, rows)
    )


def _shares_of_sum(step: Step, rows: int, itemsize: int) -> int:
    if step.in_one_piece:
        return 1
    size = step.operands["dweight"].size
    # Where the rows far outweigh the result, halves let threads read what they themselves wrote.
    halved = 8 * size <= rows * _row_bytes(step) and step.work * rows >= 4 * SHARE_WORK
    return max(shares_for_sum(rows * step.positions, size // itemsize), 1 + halved)


def _side_by_side(steps: list[Step], rows: int, shares: int = 1) -> list[Stage]:
    """A stage for steps that are independent of each other, if there are any."""
    return [Stage(list(steps), _work(steps, rows), shares)] if steps else []


def _depth_first(steps: list[Step], rows: int, itemsize: int) -> Stage:
    work = _work(steps, rows)
    block = max(1, min(MOST_BLOCK_ROWS, BLOCK_BYTES // max(map(_row_bytes, steps))))
    slab_bytes = sum(step.operands["dweight"].size for step in steps if step.role is Role.SUM)
    # Very many blocks get more shares, so that no slab takes enough additions to drift.
    wanted = min(256, max(AMPLE_SHARES, rows // block // 64))
    affordable = _affordable_shares(work, slab_bytes / itemsize)
    # Beyond a few shares, give each enough rows to fill a tile.
    filling = max(FEW_ROWS, rows // min(block, 8))
    shares = 1 << max(int(min(wanted, affordable, filling, rows)).bit_length() - 1, 0)
    return Stage(list(steps), work, shares, min(block, -(-rows // shares)))


def _into_slabs(stage: Stage, totals: list[Step], itemsize: int) -> Stage:
    """Point the stage's sums at a slab for each share, and list the steps that add those up."""
    for i, step in enumerate(stage.steps):
        if step.role is not Role.SUM or stage.shares == 1:
            continue
        total = step.operands["dweight"]
        slabs = Buffer(total.size + -total.size % 128, Per.SHARE)
        stage.steps[i] = replace(step, operands=step.operands | {"dweight": slabs})
        values = total.size // itemsize
        options = {"slabs": stage.shares, "inputs": slabs.size // itemsize, "outputs": values}
        work = MOVE_WORK * stage.shares * values
        totals.append(Step(step.merger, Role.BARRIER, work, {"x": slabs, "y": total}, options))
    return stage
