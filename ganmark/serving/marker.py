"""The marker's SavedModel: image bytes and a message in, a marked PNG out."""

import os
from pathlib import Path

import tensorflow as tf

from ganmark.embed import budget_of
from ganmark.generator import Generator, shipped_generator
from ganmark.layers import SYMBOLS
from ganmark.serving import planes
from ganmark.serving.embedding import luma_of, watermark, within_budget
from ganmark.serving.keyed import GraphKey, chips_of, score_for
from ganmark.viewer import Viewer, viewer_of
from ganmark.watermark import (
    EARLIER_MARK_CHANCE,
    MIN_PIXELS,
    MIN_SIDE,
    READABLE_Z,
    STRENGTHS,
    TOO_SMALL,
    UNREADABLE,
)
from stitchmark import graph_images
from stitchmark.export import save_signatures, write_versioned
from stitchmark.graph_images import Picture, checked
from stitchmark.secret import Secret, require_secret

NOTICE = """This SavedModel holds a stitchmark secret. Do not publish it.
Whoever can read it can find, forge and erase your marks.
Whoever can call it can put your mark, with any message, on any image.
"""


def export_marker(
    secret: Secret, base_dir: str | os.PathLike[str], refine: bool = True, version: int | None = None
) -> Path:
    """Write a SavedModel that only its owner can read, since it holds `secret`, and return its folder.

    Its signature `mark`, also `serving_default`, takes a batch of `image_bytes` (JPEG or PNG) and int64
    `message` (-1 for none). It returns `image_bytes` (PNG) and the `score` that was read back from each.
    """
    keys = require_secret(secret).keys
    generator, viewer = shipped_generator(), viewer_of(None) if refine else None

    @tf.function
    def mark(image_bytes: tf.Tensor, message: tf.Tensor) -> dict[str, tf.Tensor]:
        message = checked(
            message,
            tf.size(image_bytes) == tf.size(message),
            "Give one message for each image, or -1 for none.",
        )
        in_graph = [GraphKey(key) for key in keys]
        marked, score = tf.map_fn(
            lambda pair: _marked_file(pair[0], pair[1], in_graph, generator, viewer),
            (image_bytes, message),
            parallel_iterations=1,
            fn_output_signature=(tf.string, tf.float32),
        )
        return {"image_bytes": marked, "score": score}

    signature = mark.get_concrete_function(graph_images.FILES, tf.TensorSpec([None], tf.int64, "message"))

    def save(folder: Path) -> None:
        save_signatures(folder, {"serving_default": signature, "mark": signature})
        (folder / "SECRET.txt").write_text(NOTICE)

    return write_versioned(base_dir, save, version, private=True)


def _marked_file(
    content: tf.Tensor, message: tf.Tensor, keys: list[GraphKey], generator: Generator, viewer: Viewer | None
) -> tuple[tf.Tensor, tf.Tensor]:
    message = checked(
        message, (message >= -1) & (message < 2**32), "A message is from 0 to 4294967295, or -1 for none."
    )
    pixels = graph_images.decode(content)
    picture, size = graph_images.split(pixels), tf.shape(pixels)[:2]
    large = (tf.reduce_min(size) >= MIN_SIDE) & (tf.reduce_prod(size) >= MIN_PIXELS)
    shape = planes.grid_shape(checked(size, large, f"This image is {TOO_SMALL}"))
    luma = luma_of(picture, shape)
    luma = checked(
        luma, ~_is_marked(picture, luma, keys), "This image already has your mark. Mark the original."
    )
    signs = keys[-1].signs(luma, message)
    change = watermark(picture, luma, keys[-1], signs, generator, viewer)
    colours, score = picture.colours, 0.0
    for strength in tf.constant(STRENGTHS):
        marked = within_budget(picture, change, budget_of(viewer is not None), strength)
        colours, score = marked.colours, keys[-1].read(signs, luma_of(marked, shape))
        if score >= READABLE_Z:
            break
    colours = checked(colours, score >= READABLE_Z, UNREADABLE)
    return graph_images.encode(Picture(colours, picture.alpha), tf.shape(pixels)[2]), score


def _is_marked(picture: Picture, luma: tf.Tensor, keys: list[GraphKey]) -> tf.Tensor:
    # A small image may be a shrunken copy, whose mark lies on the grid of the full-size one.
    full = planes.scaled_shape(tf.shape(picture.alpha)[:2])
    grids = [
        chips_of(luma),
        chips_of(luma if tf.reduce_all(full == tf.shape(luma)) else luma_of(picture, full)),
    ]
    best = tf.reduce_max([key.proof_scores(chips) for key in keys for chips in grids])
    return best >= score_for(EARLIER_MARK_CHANCE, SYMBOLS)
