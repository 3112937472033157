"""Random, batched changes for training. Edits of single finished images are in `edits`."""

import tensorflow as tf


def shift_and_mirror(images: tf.Tensor, reach: int, mirror: float = 0.5) -> tf.Tensor:
    """Move each N×H×W(×C) image by up to `reach` pixels, repeating its edge, and mirror a share of them.

    Two gathers do both, at a fraction of the cost of Keras's interpolating layers.
    """
    count, height, width = (tf.shape(images)[axis] for axis in range(3))

    def moved(size: tf.Tensor) -> tf.Tensor:
        offsets = tf.random.uniform((count, 1), -reach, reach + 1, tf.int32)
        return tf.clip_by_value(tf.range(size) + offsets, 0, size - 1)

    columns = moved(width)
    columns = tf.where(tf.random.uniform((count, 1)) < mirror, width - 1 - columns, columns)
    rows = tf.gather(images, moved(height), axis=1, batch_dims=1)
    return tf.ensure_shape(tf.gather(rows, columns, axis=2, batch_dims=1), images.shape)


def augmented(batches: tf.data.Dataset, reach: int = 2) -> tf.data.Dataset:
    """The usual crop-and-mirror augmentation, over batches of (images, labels)."""
    return batches.map(lambda images, labels: (shift_and_mirror(images, reach), labels))
