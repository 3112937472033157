"""The marker's SavedModel: image bytes and a message in, a marked PNG out.

The mark itself is the code that Python runs, on `graph_backend`. Only the handling of pixels is its own.
"""

import math
import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from scipy import optimize

from ganmark import embedding, grid, message, pattern, reading, version1, watermark
from ganmark import graph_backend as xp
from ganmark.bands import BANDS, Patch, Pyramid
from ganmark.classifier import Classifier, classifier_of
from ganmark.generator import shipped_generator
from ganmark.keyed import MarkKey, mark_key
from ganmark.reading import Correlation
from ganmark.refinement import OVERSAMPLING, refiner
from ganmark.significance import combined, log_tail
from ganmark.visibility import Spare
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
_PIXELS, _SIDES = tf.TensorSpec((None, None, None), tf.uint8), tf.TensorSpec((2,), tf.int32)


def export_marker(
    secret: Secret, base_dir: str | os.PathLike[str], refine: bool = True, version: int | None = None
) -> Path:
    """Write a SavedModel that only its owner can read, since it holds `secret`, and return its folder.

    Its signature `mark`, also `serving_default`, takes a batch of `image_bytes` (JPEG or PNG) and int64
    `message` (-1 for none). It returns `image_bytes` (PNG), and the `score` and `weak` of each.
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


def _sides(rule: grid.Rule, pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(rule(tf.cast(tf.shape(pixels)[:2], tf.float64), tf), tf.int32)


@tf.function(input_signature=[_PIXELS, _SIDES])
def _on_grid(pixels: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    """As `grid.colours`, always in RGB."""
    shown = graph_images.flattened(pixels, 128)
    if tf.reduce_prod(sides) < tf.reduce_prod(tf.shape(shown)[:2]):
        return tf.image.resize(shown, sides, "area")
    return xp.enlarge(xp.floats(shown), (sides[0], sides[1]))


def _patch(pixels: tf.Tensor, sides: tf.Tensor) -> Patch:
    return Patch(tf.ensure_shape(_on_grid(pixels, sides), (None, None, 3)), (sides[0] // 2, sides[1] // 2))


@tf.function(input_signature=[_PIXELS, _SIDES])
def _opaque(pixels: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    if tf.shape(pixels)[2] % 2 == 1:
        return tf.ones(sides)
    return xp.floats(tf.image.resize(pixels[..., -1:], sides, "area")[..., 0] >= 0.5)


@tf.function(input_signature=[_PIXELS, tf.TensorSpec((None, None, 3)), tf.TensorSpec((), tf.bool)])
def _added(pixels: tf.Tensor, change: tf.Tensor, keep_white: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels plus a change of their own size, and the mean squared error of that."""
    channels = tf.shape(pixels)[2]
    count = channels - 1 + channels % 2
    before = pixels[..., :count]
    change = change[..., :count]
    if count < channels:
        change *= xp.floats(pixels[..., count:] > 0)
    if keep_white:
        change *= xp.floats(tf.reduce_min(before, 2, keepdims=True) < 255)
    colours = tf.clip_by_value(xp.rint(xp.floats(before) + change), 0, 255)
    error = tf.reduce_mean(tf.reduce_mean(tf.math.squared_difference(colours, xp.floats(before)), (1, 2)))
    marked = tf.cast(colours, tf.uint8)
    return tf.concat([marked, pixels[..., count:]], 2) if count < channels else marked, error


def _central_square(image: tf.Tensor) -> tf.Tensor:
    side = tf.reduce_min(tf.shape(image)[:2])
    top, left = tf.unstack((tf.shape(image)[:2] - side) // 2)
    return image[top : top + side, left : left + side]


class _Marker:
    def __init__(self, keys: list[MarkKey], classifier: Classifier | None) -> None:
        self._keys, self._key, self._classifier = keys, keys[-1], classifier
        self._budget = embedding.PLAIN if classifier is None else embedding.REFINED
        quarters = tf.TensorSpec((message.QUARTERS,), tf.int32)
        self._read = tf.function(self._reading, [_PIXELS, _SIDES, quarters], autograph=False)

    def marked_file(self, content: tf.Tensor, number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        number = checked(number, number >= -1, f"A message is from 0 to {2**63 - 1}, or -1 for none.")
        quarters = tf.cast(tf.maximum(number, 0) // 2 ** np.arange(48, -1, -16) % message.SYMBOLS, tf.int32)
        pixels = graph_images.decode(content)
        size = tf.shape(pixels)[:2]
        large = (tf.reduce_min(size) >= watermark.MIN_SIDE) & (tf.reduce_prod(size) >= watermark.MIN_PIXELS)
        pixels = checked(pixels, large, f"This image is {watermark.TOO_SMALL}")
        sides = _sides(grid.grid_sides, pixels)
        correlation = Correlation.of(_patch(pixels, sides), self._key.tables, xp)
        fresh = ~self._is_marked(pixels, sides, correlation)
        nonce = checked(
            pattern.best_nonce(correlation), fresh, "This image already has your mark. Mark the original."
        )
        codeword = message.codeword(self._key.tables.code, quarters, xp)
        payload = pattern.Payload(nonce, codeword, xp.floats(number >= 0))

        limits = embedding.limits_of(correlation.pyramid, _opaque(pixels, sides))
        worth = embedding.worth_trying([xp.total(xp.floats(limit > 0)) for limit in limits])
        plan = [(1.0, spare) for spare in Spare] + [
            (strength, Spare.MARGINS) for strength in embedding.STRONGER
        ]
        best, score, weak = pixels, 0.0, True
        for attempt in tf.boolean_mask(tf.constant(plan), worth + [True] * len(embedding.STRONGER)):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(best, _PIXELS.shape)])
            strength, spare = attempt[0], tf.cast(attempt[1], tf.int32)
            marked = self._attempt(
                pixels, correlation, payload, strength * tf.gather(limits, spare), strength, spare
            )
            found, holds, says = self._read(marked, sides, quarters)
            if holds & (says | (number < 0)):
                _, holds, says = self._read(self._uploaded(marked), sides, quarters)
                best, score, weak = marked, found, ~(holds & (says | (number < 0)))
            if not weak:
                break
        return graph_images.encode(checked(best, score > 0, watermark.UNREADABLE)), score, weak

    def _attempt(
        self,
        pixels: tf.Tensor,
        correlation: Correlation,
        payload: pattern.Payload,
        limit: tf.Tensor,
        strength: tf.Tensor,
        spare: tf.Tensor,
    ) -> tf.Tensor:
        """As `Embedding.pixels`."""
        same, size = (self._key, payload, shipped_generator()), xp.shape(pixels)
        energy, large = self._budget.mark * strength, grid.has_detail(size)
        share = embedding.DETAIL_SHARE * xp.floats(large)
        change = embedding.marked_chips(correlation, *same, limit, (1 - share) * energy)
        if large:
            sides = _sides(grid.detail_sides, pixels)
            detail = _patch(pixels, sides)
            finer = strength * tf.gather(embedding.limits_of(Pyramid(detail, xp), _opaque(pixels, sides)), spare)
            change = embedding.with_detail(change, detail, *same, finer, share * energy, xp)
        change = xp.enlarge(change, size)
        white = (spare != Spare.MARGINS) & embedding.spares_white(correlation.pyramid, limit)
        budget = self._budget.whole * strength
        marked, error = _added(pixels, change, white)
        if self._classifier is not None:
            change += self._refinement(
                marked, correlation.pyramid.unpadded(limit), embedding.FILL * budget - error
            )
            marked, error = _added(pixels, change, white)
        while error > budget:
            change *= embedding.weakening(budget, error)
            marked, error = _added(pixels, change, white)
        return marked

    def _refinement(self, marked: tf.Tensor, limit: tf.Tensor, energy: tf.Tensor) -> tf.Tensor:
        """As `refinement_of`, enlarged to the whole picture."""
        square, size = graph_images.flattened(_central_square(marked), 255), tf.shape(marked)[:2]
        side = tf.shape(square)[0]
        colourful = xp.floats(tf.reduce_any(square != square[..., :1]))
        shrunk = _on_grid(square, tf.fill([2], tf.minimum(side, OVERSAMPLING * self._classifier.side)))
        energy *= xp.floats(tf.reduce_max(size) / side)
        change = refiner(self._classifier)(shrunk, _central_square(limit), energy, colourful)
        before = (size - side) // 2
        around = tf.concat([tf.stack([before, size - side - before], 1), [[0, 0]]], 0)
        return tf.pad(xp.enlarge(change, (side, side)), around)

    def _uploaded(self, marked: tf.Tensor) -> tf.Tensor:
        sides = _sides(watermark.upload_sides, marked)
        shown = tf.saturate_cast(xp.rint(_on_grid(graph_images.flattened(marked, 255), sides)), tf.uint8)
        return tf.io.decode_jpeg(tf.io.encode_jpeg(shown, quality=_UPLOAD_QUALITY))

    def _reading(self, pixels: tf.Tensor, sides: tf.Tensor, quarters: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The length of the bands' scores, whether it is enough, and whether the message reads."""
        correlation = Correlation.of(_patch(pixels, sides), self._key.tables, xp)
        scores = correlation.scores(correlation.visible)
        nonce = xp.argmax(xp.total(scores**2, 0))
        length, slots = tf.norm(scores[:, nonce]), correlation.slots(nonce, scores[:, nonce])
        symbols = message.symbol_scores(self._key.tables.code, slots, xp)
        check = message.check_scores(self._key.tables.code, slots, quarters[None], xp)
        ranks = xp.total(xp.floats(symbols > tf.gather(symbols, quarters[:, None], batch_dims=1)), 1)
        says = (tf.reduce_max(ranks) < message.GUESSES_A_QUARTER) & (
            check[0] > _score_for(message.WRONG_MESSAGE_RATE, message.GUESSES_A_QUARTER**message.QUARTERS)
        )
        return length, length >= _length_for(watermark.READABLE_Z), says

    def _is_marked(self, pixels: tf.Tensor, sides: tf.Tensor, correlation: Correlation) -> tf.Tensor:
        marked = self._has_mark(correlation)
        # A small image may be a shrunken copy, whose mark lies on the grid of the full-size one.
        full = _sides(grid.scaled_sides, pixels)
        if tf.reduce_any(full != sides):
            marked |= self._has_mark(Correlation.of(_patch(pixels, full), self._key.tables, xp))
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
