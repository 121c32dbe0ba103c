"""Tells four synthetic waveforms apart through heavy noise, with 1-D convolutions."""

import argparse
from pathlib import Path

import numpy as np

import fastnn as nn

LENGTH = 256
WAVES = {
    "sine": np.sin,
    "square": lambda phase: np.sign(np.sin(phase)),
    "sawtooth": lambda phase: phase % (2 * np.pi),
    "chirp": lambda phase: np.sin(phase * np.linspace(0.5, 1.5, LENGTH)),
}


def draw_signals(rng, count):
    """Each has its own frequency and phase, and the same power as its noise."""
    labels = rng.choice(list(WAVES), count)
    cycles, start = rng.uniform(3, 10, (count, 1)), rng.random((count, 1))
    phases = 2 * np.pi * (start + cycles * np.linspace(0, 1, LENGTH))
    clean = np.array([WAVES[label](phase) for label, phase in zip(labels, phases, strict=True)])
    clean = (clean - clean.mean(axis=1, keepdims=True)) / clean.std(axis=1, keepdims=True)
    return clean + rng.standard_normal(clean.shape), labels


def block(channels):
    return [
        nn.Conv1d(channels, 9, padding="same", bias=False),
        nn.BatchNorm(),
        nn.ReLU(),
        nn.MaxPool1d(2),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="for the pictures")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    (x, y), (x_test, y_test) = draw_signals(rng, 4000), draw_signals(rng, 1000)

    layers = [
        *block(16),
        *block(16),
        *block(32),
        *block(32),
        nn.GlobalAvgPool(),
        nn.Dense(len(WAVES)),
    ]
    net = nn.Network(layers, input_shape=(LENGTH, 1))
    print(net, flush=True)
    history = net.fit(
        x,
        y,
        epochs=20,
        optimizer=nn.AdamW(nn.CosineDecay(3e-3, epochs=20)),
        augment=nn.Augment(shift=8),
        validation_fraction=0.15,
        early_stopping=nn.EarlyStopping(patience=5),
    )
    print(f"Kept epoch {history.best_epoch} of {len(history.loss)}")
    print(f"Test accuracy: {net.evaluate(x_test, y_test).accuracy:.2%}")

    options.out.mkdir(parents=True, exist_ok=True)
    nn.plot.learning_curves(history).savefig(options.out / "signals-curves.png", dpi=120)
    nn.plot.filters(net).savefig(options.out / "signals-filters.png", dpi=120)
    print(f"The pictures are in {options.out}")


if __name__ == "__main__":
    main()
