"""`ganmark.embed` inside a graph."""

import tensorflow as tf

from ganmark import embed, visibility
from ganmark.generator import Generator
from ganmark.refine import STEPS, stepper
from ganmark.serving import planes
from ganmark.serving.keyed import GraphKey, Signs, chips_of
from ganmark.viewer import CROP, Viewer
from stitchmark.graph_images import Picture


def luma_of(picture: Picture, shape: tf.Tensor) -> tf.Tensor:
    return planes.resampled(picture.grey(128), shape)[..., 0]


def watermark(
    picture: Picture,
    luma: tf.Tensor,
    key: GraphKey,
    signs: Signs,
    generator: Generator,
    viewer: Viewer | None,
) -> tf.Tensor:
    """The change to add to the picture's colours, refined if there is a `viewer`."""
    limit = visibility.limit(luma, planes.Filters, planes.Filters)
    limit *= tf.cast(planes.resampled(picture.alpha, tf.shape(luma))[..., 0] > 0.5, tf.float32)
    noise, budget = key.noise(signs, tf.shape(luma)), embed.budget_of(viewer is not None)

    def shaped(share: float | tf.Tensor) -> tf.Tensor:
        return generator.shape_noise(noise, luma, limit, embed.energy(share, budget))

    chips = shaped(1.0 if viewer is None else embed.MARK_SHARE)
    if viewer is not None:
        score = tf.reduce_max(key.proof_scores(chips_of(luma + chips)))
        if score < embed.AMPLE_Z:
            chips = shaped(embed.raised_share(score, tf))
    change = planes.resampled(chips[..., None], tf.shape(picture.alpha)[:2])
    if viewer is not None:
        change += _refinement(picture, _added(picture, change), limit, budget, viewer)
    return change


def within_budget(picture: Picture, change: tf.Tensor, budget: float, strength: tf.Tensor) -> Picture:
    scale, allowed = strength, budget * strength**2
    error = _error(picture, _added(picture, scale * change))
    while error > allowed:
        scale *= embed.weakening(allowed, error)
        error = _error(picture, _added(picture, scale * change))
    return _added(picture, scale * change)


def _added(picture: Picture, change: tf.Tensor) -> Picture:
    colours = tf.round(picture.colours + tf.where(picture.alpha > 0, change, 0.0))
    return Picture(tf.clip_by_value(colours, 0, 255), picture.alpha)


def _error(picture: Picture, marked: Picture) -> tf.Tensor:
    return tf.reduce_mean(tf.reduce_mean(tf.square(marked.colours - picture.colours), (1, 2)))


def _refinement(
    picture: Picture, marked: Picture, limit: tf.Tensor, budget: float, viewer: Viewer
) -> tf.Tensor:
    size = tf.shape(picture.alpha)[:2]
    across = tf.cast(tf.round(CROP * tf.cast(tf.reduce_min(size), tf.float64)), tf.int32)
    corner, side = (size - across) // 2, tf.minimum(across, viewer.side)

    def shrunk(values: tf.Tensor, width: tf.Tensor | int) -> tf.Tensor:
        return tf.image.resize(values, (viewer.side, width), "bicubic", antialias=True)

    def view(shown: Picture) -> tf.Tensor:
        window = shown.flattened(255)[corner[0] : corner[0] + across, corner[1] : corner[1] + across]
        return tf.ensure_shape(
            tf.round(tf.clip_by_value(shrunk(window, viewer.side), 0, 255)), viewer.spec.shape
        )

    near = planes.Filters.erode(limit, tf.ones((3, 3)))
    for axis in (0, 1):
        places = tf.cast(tf.range(side) * across, tf.float64) / tf.cast(side, tf.float64)
        places = (places + tf.cast(corner[axis], tf.float64)) * (tf.shape(limit)[0] / size[0])
        near = planes.sampled(near, places, axis, planes.linear)
    allowed = embed.allowed_change(near, tf)
    spare = tf.nn.relu(budget - _error(picture, marked)) * tf.cast(tf.reduce_prod(size / across), tf.float32)
    levels = embed.LEVELS
    spent = 0.5 * tf.reduce_mean(tf.square(tf.minimum(allowed, levels[:, None, None])), (1, 2))
    passed = tf.clip_by_value(tf.math.divide_no_nan(spare - spent[:-1], spent[1:] - spent[:-1]), 0, 1)
    reach = tf.minimum(allowed, tf.reduce_sum(passed) * levels[1])[..., None]

    seen = shrunk(planes.stretched(tf.eye(side), across, 0)[..., None], side)[..., 0]
    now, before = view(marked), tf.nn.softmax(viewer.logits(view(picture)))
    share = tf.zeros((side, side, tf.shape(picture.colours)[2]))
    for length in STEPS:
        share = stepper(viewer)(now, before, seen, reach, share, length)
    change = planes.resampled(tf.ensure_shape(share * reach, (None, None, None)), tf.stack([across, across]))
    return tf.pad(change, [*((corner[axis], size[axis] - across - corner[axis]) for axis in (0, 1)), (0, 0)])
