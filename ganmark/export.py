"""The marker's SavedModel: image bytes and a message in, a marked PNG out.

The mark itself is the code that Python runs, on `graph_backend` and `graph_canvas`.
"""

import math
import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from scipy import optimize

from ganmark import embedding, grid, message, pattern, reading, version1, watermark
from ganmark import graph_backend as xp
from ganmark.bands import BANDS
from ganmark.classifier import Classifier, classifier_of
from ganmark.generator import shipped_generator
from ganmark.graph_canvas import PIXELS, SIDES, GraphCanvas, on_grid, patch_of, sides_by
from ganmark.keyed import MarkKey, mark_key
from ganmark.reading import Correlation
from ganmark.significance import combined, log_tail
from stitchmark import graph_images
from stitchmark.export import save_signatures, write_versioned
from stitchmark.graph_images import checked
from stitchmark.secret import Secret, require_secret

NOTICE = """This SavedModel holds a stitchmark secret. Do not publish it.
Whoever can read it can find, forge and erase your marks.
Whoever can call it can put your mark, with any message, on any image.
"""
# A graph cannot write WebP, so its typical upload is a JPEG that does about as much harm.
_UPLOAD_QUALITY = 50


def export_marker(
    secret: Secret, base_dir: str | os.PathLike[str], refine: bool = True, version: int | None = None
) -> Path:
    """Write a SavedModel that only its owner can read, since it holds `secret`, and return its folder.

    Its signature `mark`, also `serving_default`, takes a batch of `image_bytes` (JPEG or PNG) and int64
    `message` (-1 for none). It returns `image_bytes` (PNG), and the `score` and `weak` of each.

    Args:
        secret: Its newest key makes the marks. An image that any of its keys has marked is refused.
        base_dir: The folder that holds the numbered versions.
        refine: As for `mark`.
        version: By default the next free number.

    Returns:
        The version's folder.

    Raises:
        InputError: That version exists, or `secret` is not a secret.
    """
    marker = _Marker(
        [mark_key(key) for key in require_secret(secret).keys], classifier_of(None) if refine else None
    )

    @tf.function(autograph=False)
    def mark(image_bytes: tf.Tensor, message: tf.Tensor) -> dict[str, tf.Tensor]:
        same = tf.size(image_bytes) == tf.size(message)
        message = checked(message, same, "Give one message for each image, or -1 for none.")
        results = tf.map_fn(
            lambda pair: tf.function(marker.marked_file)(*pair),
            (image_bytes, message),
            parallel_iterations=1,
            fn_output_signature=(tf.string, tf.float32, tf.bool),
        )
        return dict(zip(("image_bytes", "score", "weak"), results, strict=True))

    signature = mark.get_concrete_function(graph_images.FILES, tf.TensorSpec([None], tf.int64, "message"))

    def save(folder: Path) -> None:
        save_signatures(folder, {"serving_default": signature, "mark": signature})
        (folder / "SECRET.txt").write_text(NOTICE)

    return write_versioned(base_dir, save, version, private=True)


def _score_for(chance: float, tries: int) -> float:
    return float(optimize.brentq(lambda z: log_tail(z, tries) - math.log(chance), 0, 40))


def _length_for(z: float) -> float:
    return float(optimize.brentq(lambda length: combined(length, len(BANDS)) - z, 0, 40))


class _Marker:
    def __init__(self, keys: list[MarkKey], classifier: Classifier | None) -> None:
        self._keys, self._key, self._classifier = keys, keys[-1], classifier
        self._budget = embedding.PLAIN if classifier is None else embedding.REFINED
        quarters = tf.TensorSpec((message.QUARTERS,), tf.int32)
        self._read = tf.function(self._reading, [PIXELS, SIDES, quarters], autograph=False)

    def marked_file(self, content: tf.Tensor, number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        number = checked(number, number >= -1, f"A message is from 0 to {2**63 - 1}, or -1 for none.")
        quarters = tf.cast(tf.maximum(number, 0) // 2 ** np.arange(48, -1, -16) % message.SYMBOLS, tf.int32)
        pixels = graph_images.decode(content)
        size = tf.shape(pixels)[:2]
        large = (tf.reduce_min(size) >= watermark.MIN_SIDE) & (tf.reduce_prod(size) >= watermark.MIN_PIXELS)
        pixels = checked(pixels, large, f"This image is {watermark.TOO_SMALL}")
        sides = sides_by(grid.grid_sides, pixels)
        correlation = Correlation.of(patch_of(pixels, sides), self._key.tables, xp)
        fresh = ~self._is_marked(pixels, sides, correlation)
        nonce = checked(
            pattern.best_nonce(correlation), fresh, "This image already has your mark. Mark the original."
        )
        codeword = message.codeword(self._key.tables.code, quarters, xp)
        payload = pattern.Payload(nonce, codeword, xp.floats(number >= 0))

        marker, canvas = (
            embedding.Marker(self._key, payload, shipped_generator(), self._budget),
            GraphCanvas(pixels),
        )
        limits = embedding.limits_of(correlation.pyramid, canvas.opaque(correlation.pyramid.size))
        worth = embedding.worth_trying([xp.total(xp.floats(limit > 0)) for limit in limits])
        best, score, weak = pixels, 0.0, True
        for attempt in tf.boolean_mask(tf.constant(embedding.PLAN), worth):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(best, PIXELS.shape)])
            strength, spare = attempt[0], tf.cast(attempt[1], tf.int32)
            marked = marker.marked(
                canvas, correlation, tf.gather(limits, spare), strength, spare, self._classifier
            )
            found, holds, says = self._read(marked, sides, quarters)
            if holds & (says | (number < 0)):
                _, holds, says = self._read(self._uploaded(marked), sides, quarters)
                best, score, weak = marked, found, ~(holds & (says | (number < 0)))
            if not weak:
                break
        return graph_images.encode(checked(best, score > 0, watermark.UNREADABLE)), score, weak

    def _uploaded(self, marked: tf.Tensor) -> tf.Tensor:
        sides = sides_by(watermark.upload_sides, marked)
        shown = tf.saturate_cast(xp.rint(on_grid(graph_images.flattened(marked, 255), sides)), tf.uint8)
        return tf.io.decode_jpeg(tf.io.encode_jpeg(shown, quality=_UPLOAD_QUALITY))

    def _reading(self, pixels: tf.Tensor, sides: tf.Tensor, quarters: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The length of the bands' scores, whether it is enough, and whether the message reads."""
        correlation = Correlation.of(patch_of(pixels, sides), self._key.tables, xp)
        scores = correlation.scores(correlation.visible)
        nonce = xp.argmax(xp.total(scores**2, 0))
        length, slots = tf.norm(scores[:, nonce]), correlation.slots(nonce, scores[:, nonce])
        symbols = message.symbol_scores(self._key.tables.code, slots, xp)
        check = message.check_scores(self._key.tables.code, slots, quarters[None], xp)
        ranks = xp.total(xp.floats(symbols > tf.gather(symbols, quarters[:, None], batch_dims=1)), 1)
        first, other = (
            _score_for(message.WRONG_MESSAGE_RATE, tries)
            for tries in (message.FIRST_TRIES, message.OTHER_TRIES)
        )
        worst = tf.reduce_max(ranks)
        says = (worst < message.GUESSES_A_QUARTER) & (check[0] > tf.where(worst == 0, first, other))
        return length, length >= _length_for(watermark.READABLE_Z), says

    def _is_marked(self, pixels: tf.Tensor, sides: tf.Tensor, correlation: Correlation) -> tf.Tensor:
        marked = self._has_mark(correlation)
        # A small image may be a shrunken copy, whose mark lies on the grid of the full-size one.
        full = sides_by(grid.scaled_sides, pixels)
        if tf.reduce_any(full != sides):
            marked |= self._has_mark(Correlation.of(patch_of(pixels, full), self._key.tables, xp))
        return marked

    def _has_mark(self, newest: Correlation) -> tf.Tensor:
        """Of any key, in either version."""
        chance, found = watermark.EARLIER_MARK_CHANCE, []
        for key in self._keys:
            pyramid = newest.pyramid
            correlation = (
                newest if key is self._key else Correlation(pyramid, reading.Carriers(pyramid, key.tables))
            )
            length = tf.reduce_max(tf.norm(correlation.scores(correlation.visible), axis=0))
            old = tf.reduce_max(version1.proof_scores(key, pyramid, newest.residuals[0]))
            found += [
                length > _length_for(_score_for(chance, reading.TRIES)),
                old > _score_for(chance, version1.TRIES),
            ]
        return tf.reduce_any(found)
