"""`canvas` on TensorFlow, for a picture whose size is unknown until the graph runs."""

import tensorflow as tf

from ganmark import graph_backend as xp
from ganmark import grid
from ganmark.backend import Shape
from ganmark.bands import Patch
from ganmark.canvas import Adder
from ganmark.classifier import Classifier
from ganmark.refinement import OVERSAMPLING, refiner
from stitchmark import graph_images

PIXELS, SIDES = tf.TensorSpec((None, None, None), tf.uint8), tf.TensorSpec((2,), tf.int32)
_CHANGE = tf.TensorSpec((None, None, 3))
# A strip of a large picture stays in the processor's cache, and needs no float copy of the whole.
_ROWS = 32


class GraphCanvas:
    """A `Canvas` of a uint8 tensor with one to four channels."""

    def __init__(self, pixels: tf.Tensor) -> None:
        self._pixels, self.is_large = pixels, grid.has_detail(xp.shape(pixels))

    @property
    def detail(self) -> Patch:
        return patch_of(self._pixels, sides_by(grid.detail_sides, self._pixels))

    def opaque(self, sides: Shape) -> tf.Tensor:
        return _opaque(self._pixels, tf.stack(sides))

    def adder(self, change: tf.Tensor, keep_white: tf.Tensor) -> Adder:
        wide = xp.widened(change, xp.shape(self._pixels)[1])

        def add(refinement: tf.Tensor | None, scale: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            square = tf.zeros((1, 1, 3)) if refinement is None else refinement
            return _added(self._pixels, wide, square, scale, keep_white)

        return add

    def refinement(
        self, classifier: Classifier, marked: tf.Tensor, limit: tf.Tensor, energy: tf.Tensor
    ) -> tf.Tensor:
        square = graph_images.flattened(_central_square(marked), 255)
        side, colourful = tf.shape(square)[0], xp.floats(tf.reduce_any(square != square[..., :1]))
        shrunk = on_grid(square, tf.fill([2], tf.minimum(side, OVERSAMPLING * classifier.side)))
        energy *= xp.floats(tf.reduce_max(tf.shape(marked)[:2]) / side)
        return refiner(classifier)(shrunk, _central_square(limit), energy, colourful)


def sides_by(rule: grid.Rule, pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(rule(tf.cast(tf.shape(pixels)[:2], tf.float64), tf), tf.int32)


@tf.function(input_signature=[PIXELS, SIDES])
def on_grid(pixels: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    """As `grid.colours`, always in RGB."""
    shown = graph_images.flattened(pixels, 128)
    if tf.reduce_prod(sides) < tf.reduce_prod(tf.shape(shown)[:2]):
        return tf.image.resize(shown, sides, "area")
    return xp.enlarge(xp.floats(shown), (sides[0], sides[1]))


def patch_of(pixels: tf.Tensor, sides: tf.Tensor) -> Patch:
    return Patch(tf.ensure_shape(on_grid(pixels, sides), (None, None, 3)), (sides[0] // 2, sides[1] // 2))


@tf.function(input_signature=[PIXELS, SIDES])
def _opaque(pixels: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    if tf.shape(pixels)[2] % 2 == 1:
        return tf.ones(sides)
    return xp.floats(tf.image.resize(pixels[..., -1:], sides, "area")[..., 0] >= 0.5)


@tf.function(input_signature=[PIXELS, _CHANGE, _CHANGE, tf.TensorSpec(()), tf.TensorSpec((), tf.bool)])
def _added(
    pixels: tf.Tensor, change: tf.Tensor, refinement: tf.Tensor, scale: tf.Tensor, keep_white: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels, and their mean squared error. `change` is as wide as the picture already."""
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
        added, before = scale * added[..., :count], xp.floats(strip[..., :count])
        if count < channels:
            added *= xp.floats(strip[..., count:] > 0)
        if keep_white:
            added *= xp.floats(tf.reduce_min(before, 2, keepdims=True) < 255)
        colours = tf.cast(tf.clip_by_value(before + added + 0.5, 0, 255), tf.uint8)
        error += tf.reduce_sum(tf.math.squared_difference(xp.floats(colours), before))
        marked = tf.concat([colours, strip[..., count:]], 2) if count < channels else colours
        strips = strips.write(start // _ROWS, marked)
    return tf.ensure_shape(strips.concat(), PIXELS.shape), error / xp.floats(height * width * count)


def _central_square(image: tf.Tensor) -> tf.Tensor:
    side = tf.reduce_min(tf.shape(image)[:2])
    top, left = tf.unstack((tf.shape(image)[:2] - side) // 2)
    return image[top : top + side, left : left + side]
