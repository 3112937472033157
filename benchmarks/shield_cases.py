"""What a trainer gets and what they do to it, for both shield benchmarks. Images are uint8 N×32×32×3."""

import numpy as np

from stitchmark import edits


def saved(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def lsp(x, y):
    """After Yu et al. (2022): separable colour patches of 8 px, one cluster a class, here scaled to 8/255."""
    rng = np.random.default_rng(0)
    patches = rng.choice([-1, 1], (10, 4, 4, 3))[y] + 0.1 * rng.standard_normal((len(y), 4, 4, 3))
    return saved(x + 8 * patches.clip(-1, 1).astype(np.float32).repeat(8, 1).repeat(8, 2))


# From the clean images, their labels and the shielded images.
SETS = {
    "clean": lambda x, y, shielded: x,
    "shield": lambda x, y, shielded: shielded,
    "half": lambda x, y, shielded: np.concatenate([shielded[: len(x) // 2], x[len(x) // 2 :]]),
    "class-3": lambda x, y, shielded: np.where((y == 3)[:, None, None, None], shielded, x),
    "lsp": lambda x, y, shielded: lsp(x, y),
}


def _without_class_means(x, y):
    means = np.stack([x[y == label].mean(0, dtype=np.float32) for label in range(10)])
    return saved(x - (means - means.mean(0))[y])


def _each(edit, *arguments):
    return lambda x, y: np.stack([edit(image, *arguments) for image in x])


DEFENCES = {
    "": lambda x, y: x,
    "adversarial": lambda x, y: x,
    "grey": _each(edits.greyscale),
    "jpeg75": _each(edits.jpeg, 75),
    "jpeg10": _each(edits.jpeg, 10),
    "class-mean": _without_class_means,
}


def arrays(path):
    with np.load(path) as data:
        return [data[part].squeeze() for part in ("x_train", "y_train", "x_test", "y_test")]


def figures(logits, labels):
    right = logits.argmax(1) == labels
    # A trainer who sees that one class takes everything can even the classes out on unlabelled clean images.
    evened = ((logits - logits.mean(0)) / logits.std(0)).argmax(1) == labels
    return f"{right.mean():.1%}, evened out {evened.mean():.1%}, class 3 {right[labels == 3].mean():.1%}"
