"""A network reads its caller's arrays in place, so it must stop where they do."""

import numpy as np
import pytest

from ..checks import at_a_page_edge
from .cases import CASES


@pytest.mark.parametrize(
    "name", ["digits", "tiny", "signals", "tied", "batch norm of many features"]
)
@pytest.mark.parametrize("source", ["u1", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("after", [False, True], ids=["starts a page", "ends a page"])
def test_nothing_outside_the_data_is_read(name, source, after, dtype):
    def results(place):
        net = CASES[name].network(dtype)
        x, y = CASES[name].data(net)
        x, y = place(np.abs(x).astype(source)), place(y)
        return net(x), net.gradients(x, y), net.fit(x, y, epochs=1, batch_size=7).loss

    np.testing.assert_equal(
        results(lambda array: at_a_page_edge(array, after)), results(np.asarray)
    )
