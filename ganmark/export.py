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
_CHANGE = tf.TensorSpec((None, None, 3))
# A strip of a large picture stays in the processor's cache, and needs no float copy of the whole.
_ROWS = 32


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


@tf.function(input_signature=[_PIXELS, _CHANGE, _CHANGE, tf.TensorSpec((), tf.bool)])
def _added(
    pixels: tf.Tensor, change: tf.Tensor, refinement: tf.Tensor, keep_white: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """As `embedding._added`, with the mean squared error. `change` is as wide as the picture already."""
    height, width, channels = tf.unstack(tf.shape(pixels), 3)
    count, side = channels - 1 + channels % 2, tf.minimum(height, width)
    left = (width - side) // 2
    square = tf.pad(xp.widened(refinement, side), [[0, 0], [left, width - side - left], [0, 0]])
    strips, error = tf.TensorArray(tf.uint8, (height + _ROWS - 1) // _ROWS, infer_shape=False), 0.0
    for start in tf.range(0, height, _ROWS):
        tf.autograph.experimental.set_loop_options(parallel_iterations=4)
        strip, rows = pixels[start : start + _ROWS], tf.range(start, tf.minimum(start + _ROWS, height))
        added = xp.stretched_rows(change, height, rows)
        if tf.shape(refinement)[0] > 1:
            added += xp.stretched_rows(square, side, rows - (height - side) // 2)
        added, before = added[..., :count], xp.floats(strip[..., :count])
        if count < channels:
            added *= xp.floats(strip[..., count:] > 0)
        if keep_white:
            added *= xp.floats(tf.reduce_min(before, 2, keepdims=True) < 255)
        colours = tf.cast(tf.clip_by_value(before + added + 0.5, 0, 255), tf.uint8)
        error += tf.reduce_sum(tf.math.squared_difference(xp.floats(colours), before))
        marked = tf.concat([colours, strip[..., count:]], 2) if count < channels else colours
        strips = strips.write(start // _ROWS, marked)
    return tf.ensure_shape(strips.concat(), _PIXELS.shape), error / xp.floats(height * width * count)


def _central_square(image: tf.Tensor) -> tf.Tensor:
    side = tf.reduce_min(tf.shape(image)[:2])
    top, left = tf.unstack((tf.shape(image)[:2] - side) // 2)
    return image[top : top + side, left : left + side]


def _refinement(classifier: Classifier, marked: tf.Tensor, limit: tf.Tensor, energy: tf.Tensor) -> tf.Tensor:
    """As `refinement_of`."""
    square = graph_images.flattened(_central_square(marked), 255)
    side, colourful = tf.shape(square)[0], xp.floats(tf.reduce_any(square != square[..., :1]))
    shrunk = _on_grid(square, tf.fill([2], tf.minimum(side, OVERSAMPLING * classifier.side)))
    energy *= xp.floats(tf.reduce_max(tf.shape(marked)[:2]) / side)
    return refiner(classifier)(shrunk, _central_square(limit), energy, colourful)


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
            finer = strength * tf.gather(
                embedding.limits_of(Pyramid(detail, xp), _opaque(pixels, sides)), spare
            )
            change = embedding.with_detail(change, detail, *same, finer, share * energy, xp)
        change, refinement = xp.widened(change, size[1]), tf.zeros((1, 1, 3))
        white = (spare != Spare.MARGINS) & embedding.spares_white(correlation.pyramid, limit)
        budget = self._budget.whole * strength
        marked, error = _added(pixels, change, refinement, white)
        if self._classifier is not None:
            left = embedding.FILL * budget - error
            refinement = _refinement(self._classifier, marked, correlation.pyramid.unpadded(limit), left)
            marked, error = _added(pixels, change, refinement, white)
        while error > budget:
            scale = embedding.weakening(budget, error)
            change, refinement = scale * change, scale * refinement
            marked, error = _added(pixels, change, refinement, white)
        return marked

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
