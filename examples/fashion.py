"""A serious small network on Fashion-MNIST (Zalando): trains it, saves it and draws pictures of it.

On Debian, `apt install dataset-fashion-mnist` puts the data in the default folder.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import fastnn as nn

NAMES = np.array(
    ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]
)


def block(channels):
    return [nn.Conv2d(channels, 3, padding="same", bias=False), nn.BatchNorm(), nn.ReLU()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--out", type=Path, default=Path("out"), help="for the model and the pictures"
    )
    options = parser.parse_args()
    (x, y), (x_test, y_test) = nn.datasets.load_idx_folder(options.folder)

    pool = nn.MaxPool2d(2, ceil_mode=True)
    net = nn.Network(
        [
            nn.Standardize(),
            *block(32),
            pool,
            *block(64),
            *block(64),
            pool,
            *block(128),
            pool,
            nn.Dropout(0.2),
            nn.Dense(10),
        ],
        input_shape=(28, 28, 1),
        seed=options.seed,
    )
    print(net, flush=True)
    start = time.perf_counter()
    history = net.fit(
        x,
        NAMES[y],
        classes=NAMES,
        epochs=options.epochs,
        batch_size=128,
        optimizer=nn.AdamW(nn.OneCycle(0.01, epochs=options.epochs), weight_decay=0.05),
        augment=nn.Augment(flip="horizontal"),
        label_smoothing=0.1,
    )
    print(f"Trained for {options.epochs} epochs in {time.perf_counter() - start:.0f} s")
    truth, predicted = NAMES[y_test], net.predict(x_test)
    print(f"Test accuracy: {np.mean(predicted == truth):.2%}")

    options.out.mkdir(parents=True, exist_ok=True)
    net.save(options.out / "fashion.safetensors")
    wrong = np.flatnonzero(predicted != truth)[:24]
    pictures = {
        "curves": nn.plot.learning_curves(history),
        "confusion": nn.plot.confusion_matrix(truth, predicted, classes=NAMES),
        "filters": nn.plot.filters(net),
        "mistakes": nn.plot.image_grid(
            x_test[wrong], [f"{truth[i]} as {predicted[i]}" for i in wrong], columns=8
        ),
    }
    for name, figure in pictures.items():
        figure.savefig(options.out / f"fashion-{name}.png", dpi=120)
    print(f"The model and the pictures are in {options.out}")


if __name__ == "__main__":
    main()
