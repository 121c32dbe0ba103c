import io

import matplotlib
import numpy as np
import pandas as pd
import pytest

import fastnn as nn

from .checks import run_script

matplotlib.use("agg")
ODD_NAMES = np.array([r"$\oops$", "_hidden", "<b>"])  # broken as mathematics, and hidden by legends


@pytest.fixture(autouse=True)
def drawn_and_closed():
    yield
    for number in nn.plot.plt.get_fignums():
        nn.plot.plt.figure(number).savefig(io.BytesIO(), dpi=40)
    nn.plot.plt.close("all")


def test_learning_curves(mlp, blobs):
    history = mlp().fit(
        *blobs, epochs=4, validation_fraction=0.2, early_stopping=nn.EarlyStopping()
    )
    loss, accuracy = nn.plot.learning_curves(history).axes
    assert [list(line.get_ydata()) for line in loss.lines[:2]] == [history.loss, history.val_loss]
    assert accuracy.lines[2].get_xdata()[0] == history.best_epoch


def test_confusion_matrix():
    ax = nn.plot.confusion_matrix(
        ODD_NAMES[[0, 0, 0, 1]], ODD_NAMES[[0, 2, 2, 1]], classes=ODD_NAMES
    ).axes[0]
    np.testing.assert_allclose(ax.images[0].get_array(), [[1 / 3, 0, 2 / 3], [0, 1, 0], [0, 0, 0]])
    assert {(*text.get_position(), text.get_text()) for text in ax.texts} == {
        (0, 0, "1"),
        (2, 0, "2"),
        (1, 1, "1"),
    }
    assert [label.get_text() for label in ax.get_yticklabels()] == ODD_NAMES.tolist()


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 4, 5, 1), (3, 4, 5, 3)])
def test_image_grid_has_one_scale(shape):
    images = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    shown = [ax.images[0].get_array() for ax in nn.plot.image_grid(images, ODD_NAMES).axes]
    np.testing.assert_allclose(np.reshape(shown, shape), images / images.max())


@pytest.mark.parametrize(
    ("layer", "input_shape", "picture"),
    [
        (nn.Conv2d(5, 3), (8, 8, 1), (3, 3)),
        (nn.Conv2d(5, 3), (8, 8, 3), (3, 3, 3)),
        (nn.Conv2d(5, 3), (8, 8, 2), (3, 7)),
        (nn.Dense(5), (8, 6, 1), (8, 6)),
        (nn.Conv1d(5, 3), (8, 2), None),
        (nn.Dense(5), 9, None),
    ],
)
def test_filters(layer, input_shape, picture):
    panels = nn.plot.filters(nn.Network([nn.Standardize(), layer], input_shape, "mse")).axes
    assert len(panels) == 5
    assert (panels[0].images[0].get_array().shape if panels[0].images else None) == picture


def test_decision_regions(mlp, blobs):
    net, x, y = (
        mlp(inputs=2),
        pd.DataFrame(blobs[0][:, :2], columns=ODD_NAMES[:2]),
        ODD_NAMES[blobs[1]],
    )
    net.fit(x, y, epochs=30)
    ax = nn.plot.decision_regions(net, x, y).axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == sorted(ODD_NAMES)
    bottom_right, first_class = (
        ax.images[0].get_array()[0, -1],
        ax.collections[0].get_facecolor()[0, :3],
    )
    np.testing.assert_allclose(bottom_right, 0.75 + 0.25 * first_class)


def test_a_missing_extra_says_how_to_get_it():
    with pytest.raises(AssertionError, match="needs matplotlib; pip install matplotlib"):
        run_script("import sys, fastnn; sys.modules['matplotlib'] = None; fastnn.plot")


def test_reconstructions_lie_under_their_originals(rng):
    x, ae = rng.integers(256, size=(5, 6, 7)), nn.Autoencoder((6, 7), 3)
    ae.fit(x, epochs=3)
    panels = [ax for ax in nn.plot.reconstructions(ae, x, columns=3).axes if ax.get_visible()]
    expected = np.concatenate([x[:3], ae.reconstruct(x[:3]), x[3:], ae.reconstruct(x[3:])])
    shown = [ax.images[0].get_array() for ax in panels]
    np.testing.assert_allclose(shown, ((expected - x.min()) / np.ptp(x)).clip(0, 1), atol=1e-5)
    assert [ax.images[0].get_array().shape for ax in nn.plot.filters(ae).axes] == [(6, 7)] * 3


def test_flat_rows_and_their_reconstructions_are_curves(rng):
    x, ae = rng.random((3, 12)), nn.Autoencoder(12, 2)
    _, original, rebuilt = nn.plot.reconstructions(ae, x).axes[2].lines
    assert np.array_equal(original.get_ydata(), x[2])
    assert np.array_equal(rebuilt.get_ydata(), ae.reconstruct(x)[2])
