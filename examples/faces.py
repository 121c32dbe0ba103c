"""What an autoencoder keeps of aligned faces.

1. Does a hidden layer as large as the image recover them?
2. How good are layers of 1%, 3% and 10% of that size?
3. How does the error at 10% grow with the L2 weight?

Errors are mean squares per pixel, on a scale of 0 to 1. Beside each is the exact answer for a
linear autoencoder, from PCA. The default faces are scikit-image's 100 from Labeled Faces in the
Wild.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

SHARES = 0.01, 0.03, 0.1
L2_WEIGHTS = 0.1, 0.2, 0.3, 0.4, 0.5
MOST_PIXELS = 3000
NEGLIGIBLE = 1e-5
SHOWN = 4  # of each part
COLUMNS = "units", "l2", "iterations", "error", "PCA", "held-out error", "held-out PCA"


def load_faces(folder):
    """Grey, from 0 to 1, and averaged over squares of pixels until they are small."""
    if folder is None:
        from skimage.data import lfw_subset

        return lfw_subset()[:100]
    images = nn.datasets.load_image_folder(folder, channels=1)[0]
    count, height, width, _ = images.shape
    n = int(np.ceil(np.sqrt(height * width / MOST_PIXELS)))
    squares = images[:, : height // n * n, : width // n * n].reshape(
        count, height // n, n, width // n, n
    )
    return squares.mean(axis=(2, 4)) / 255


def pca_error(train, test, units, l2):
    """The best linear autoencoder shrinks a direction of variance v by max(0, 1 - l2 / 2v)."""
    mean = train.mean(axis=0)
    train, test = ((faces - mean).reshape(len(faces), -1) for faces in (train, test))
    _, lengths, directions = np.linalg.svd(train, full_matrices=False)
    kept = min(units, np.count_nonzero(lengths > 1e-9 * lengths[0]))
    shrinking = np.maximum(0, 1 - l2 * len(train) / (2 * lengths[:kept] ** 2))
    return np.mean((test @ directions[:kept].T * shrinking @ directions[:kept] - test) ** 2)


def experiment(train, held_out, share, l2, activation):
    """Train until the error is negligible or has settled. Returns the model and its results."""
    ae = nn.Autoencoder(train.shape[1:], share, activation, l2=l2, scale=1.0)
    optimizer, iterations = nn.LBFGS(tol=3e-5), 0
    while iterations < 1000:
        history = ae.fit(train, epochs=100, optimizer=optimizer)
        iterations += len(history.loss)
        if history.converged or history.loss[-1] < NEGLIGIBLE:
            break
    units = ae.code_shape[0]
    errors = [
        (ae.reconstruction_error(faces).mean(), pca_error(train, faces, units, l2))
        for faces in (train, held_out)
        if len(faces)
    ]
    return ae, (units, l2, iterations, *np.ravel(errors))


def plot_faces(rows, path, credit):
    figure = nn.plot.image_grid(
        np.concatenate(list(rows.values())).clip(0, 1), columns=len(rows["original"])
    )
    for ax, title in zip(figure.axes[:: len(rows["original"])], rows, strict=True):
        ax.text(-0.1, 0.5, title, ha="right", va="center", transform=ax.transAxes)
    figure.supxlabel(credit, fontsize=8, parse_math=False)
    figure.savefig(path)


def plot_errors(results, path):
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    results = np.array(results)
    by_size, by_l2 = results[1 : 1 + len(SHARES)], results[len(SHARES) :]
    for ax, rows, column in (panels[0], by_size, 0), (panels[1], by_l2, 1):
        for i, style in zip(range(3, rows.shape[1]), ("C0o", "C0-", "C1o", "C1-"), strict=False):
            ax.plot(rows[:, column], rows[:, i], style, label=COLUMNS[i])
        ax.set(xlabel=COLUMNS[column], ylabel="mean squared error", ylim=(0, None))
    panels[0].legend(frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?", help="of images, or of subfolders of images")
    parser.add_argument(
        "--activation", choices=["sigmoid", "tanh", "relu"], help="by default linear"
    )
    parser.add_argument("--all", action="store_true", help="hold no faces out")
    parser.add_argument("--credit", help="whose faces they are, for the figures")
    parser.add_argument("--out", type=Path, default=Path("out"))
    options, start = parser.parse_args(), time.perf_counter()
    faces = load_faces(options.folder)
    if len(faces) < 10:
        raise SystemExit(f"The study needs at least 10 faces, and found {len(faces)}.")
    is_held_out = (np.arange(len(faces)) % 10 == 9) & (not options.all)
    train, held_out = faces[~is_held_out], faces[is_held_out]
    print(
        f"{len(train)} faces of {faces.shape[1]}×{faces.shape[2]} train, "
        f"and {len(held_out)} are held out\n"
    )
    print("".join(f"{name:>15}" for name in COLUMNS[: 5 if options.all else 7]))

    shown = np.concatenate([part[:: 1 + len(part) // SHOWN] for part in (train, held_out)])
    settings = [
        (1.0, 0),
        *((share, 0) for share in SHARES),
        *((SHARES[-1], l2) for l2 in L2_WEIGHTS),
    ]
    pictures, results = {"original": shown}, []
    credit = options.credit or ("" if options.folder else "Faces: Labeled Faces in the Wild")
    options.out.mkdir(parents=True, exist_ok=True)
    for share, l2 in settings:
        ae, row = experiment(train, held_out, share, l2, options.activation)
        print("".join(f"{value:15.4g}" for value in row), flush=True)
        results.append(row)
        pictures[f"{share:.0%}" + f", l2 {l2}" * (l2 > 0)] = ae.reconstruct(shown)
        if l2 == L2_WEIGHTS[0]:
            nn.plot.filters(ae).savefig(options.out / "faces_weights.png")
    plot_faces(
        pictures,
        options.out / "faces.png",
        "The last faces are held out. " * (not options.all) + credit,
    )
    plot_errors(results, options.out / "faces_errors.png")

    full, *narrow = (row[3] / train.var(axis=0).mean() for row in results)
    print(f"\n1. At full size, {full:.3%} of the training faces' variance is lost.")
    print(f"2. At 1%, 3% and 10% it is {', '.join(f'{lost:.1%}' for lost in narrow[:3])}.")
    print(
        "3. With L2 weights from 0.1 to 0.5 it is "
        f"{', '.join(f'{lost:.1%}' for lost in narrow[3:])}."
    )
    print(f"The figures are in {options.out}, after {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
