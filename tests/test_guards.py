"""`make sanitize` is worth only what it catches, so these plant overruns for it."""

import pytest

from fastnn._kernels.memory import GUARD_BYTES

from .checks import run_script

pytestmark = pytest.mark.skipif(not GUARD_BYTES, reason="needs `make sanitize`")

# Four steps of 64 values, one of which is told of 16 more: a vector of the widest kind.
CHAIN = """
import itertools, numpy as np
from fastnn._kernels.memory import aligned_bytes
from fastnn._kernels.plan import Plan
from fastnn._planner.arena import lay_out
from fastnn._planner.steps import Buffer, Per, Role, Stage, Step

buffers = [Buffer(256, Per.ROW, array) for array in ("x", None, None, None, "y")]
steps = [
    Step("relu", Role.ROWS, 1, dict(x=x, y=y), dict(inputs=64, positions=1, lines=1))
    for x, y in itertools.pairwise(buffers)
]
{plant}
stages = [Stage(steps, 1, block={block})]
plan = Plan(stages, lay_out(stages, 1), 1, 4, False)
plan.run(1, dict(x=aligned_bytes(256), y=aligned_bytes(256)))
print("finished")
"""


@pytest.mark.parametrize("block", [0, 1], ids=["shared buffers", "a thread's own"])
def test_a_step_that_runs_into_the_next_buffer_is_reported(block):
    assert run_script(CHAIN.format(block=block, plant="")) == "finished"
    with pytest.raises(AssertionError, match=r"(?s)use-after-poison.* in relu"):
        run_script(CHAIN.format(block=block, plant="steps[1].options['inputs'] += 16"))


@pytest.mark.parametrize(("buffer", "access"), [(0, "READ"), (4, "WRITE")])
def test_a_step_that_runs_past_an_aligned_array_is_reported(buffer, access):
    with pytest.raises(AssertionError, match=rf"(?s)use-after-poison.*{access} of.* in relu"):
        run_script(CHAIN.format(block=0, plant=f"buffers[{buffer}].offset = 64"))
