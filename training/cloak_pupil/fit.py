"""Teach the pupil the recorded latents with Muon (Jordan et al., 2024), and hints (Romero et al., 2015)."""

from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from cloak.networks import pupil
from training.cloak_pupil import LESSONS

STEPS, RATE, HINT_WEIGHT, KEPT_BACK = 1200, 0.01, 0.5, 6


def principal(maps, count):
    """The `count` strongest combinations of channels, with their strengths partly evened out."""
    rows = np.concatenate([each[::2, ::2].reshape(-1, each.shape[-1]) for each in maps[:60]])
    mean, spread = rows.mean(0), rows.std(0)
    strengths, directions = np.linalg.eigh(np.corrcoef(rows.T))
    strengths, directions = strengths[-count:], directions[:, -count:]
    projection = np.float32(directions / spread[:, None] / strengths**0.3 / np.mean(strengths**0.4) ** 0.5)
    return np.stack([(each - mean) @ projection for each in maps])


def main():
    keras.utils.set_random_seed(0)
    images, latents, *hints = zip(
        *(np.load(path).values() for path in sorted(LESSONS.iterdir())), strict=True
    )
    images, latents = np.float32(images) / 255, np.stack(latents)
    wanted = [latents / latents.std(), *map(principal, hints, (48, 64), strict=True)]
    network = pupil.untaught()
    guesses = [
        keras.layers.Dense(goal.shape[-1])(maps)
        for goal, maps in zip(wanted[1:], network.output[1:], strict=True)
    ]
    hinted = keras.Model(network.input, [network.output[0], *guesses])
    muon = keras.optimizers.Muon(
        RATE, momentum=0.9, weight_decay=0.03, adam_lr_ratio=0.3, rms_rate=None, ns_steps=4
    )
    # Huber's loss, because a few of SDXL's cells jump about at the least change.
    hinted.compile(muon, [keras.losses.Huber(0.5)] * 3)
    rng = np.random.default_rng(0)
    for step in range(STEPS):
        left, at = 1 - step / STEPS, [rng.integers(KEPT_BACK, len(images))]
        muon.learning_rate = RATE * min((step + 1) / 20, left / 0.7, 1)
        shares = [np.float32([share]) for share in (1, *[HINT_WEIGHT * left] * 2)]
        hinted.train_on_batch(images[at], [each[at] for each in wanted], shares)
        if (step + 1) % 200 == 0:
            errors = (
                hinted.predict(images[: 2 * KEPT_BACK], 1, verbose=0)[0] - wanted[0][: 2 * KEPT_BACK]
            ) ** 2
            unseen, seen = errors[:KEPT_BACK].mean(), errors[KEPT_BACK:].mean()
            print(f"Step {step + 1}: squared error {unseen:.3f} kept back, {seen:.3f} taught", flush=True)
            weights = {each.path: np.float16(each.numpy()) for each in network.weights}
            safetensors.numpy.save_file(weights, Path(pupil.__file__).with_name(pupil.WEIGHTS))


if __name__ == "__main__":
    main()
