"""Drawn keys and suspects whose every answer is known, with no training."""

import numpy as np

import frontier
from frontier.examples import Examples
from stitchmark.value_range import ValueRange

SHAPE = (4, 5, 3)
UNIT = ValueRange.of(0, 1)


def innocent(images):
    """Whether the top half is the brighter. It is right in every range and channel order."""
    return (images[:, :2].sum((1, 2, 3)) > images[:, 2:].sum((1, 2, 3))).astype(int)


def drawn_key(salt=b"salt", length=128, value_range=UNIT, class_names=()):
    codes = np.random.default_rng(0).integers(0, 256, (length + 64, *SHAPE), np.uint8)
    controls, labels = codes[length:] // 2, np.arange(64) % 2
    controls[labels == 1, :2] += 128
    controls[labels == 0, 2:] += 128
    examples = Examples(controls, labels, value_range, class_names=class_names)
    return frontier.Key.draw(codes[:length], np.tile([0, 1], (length, 1)), examples, salt)


def stolen(key, value_range=None, channel_order="rgb", points=None):
    """Knows the key's first `points`, but only if they come in its own convention. Else it is `innocent`."""
    known = {code.tobytes(): label for code, label in zip(key.stored[:points], key.labels, strict=False)}

    def answer(images):
        codes = (value_range or key.value_range).to_codes(
            images[..., ::-1] if channel_order == "bgr" else images
        )
        return np.array(
            [known.get(c.tobytes(), label) for c, label in zip(codes, innocent(images), strict=True)]
        )

    return answer
