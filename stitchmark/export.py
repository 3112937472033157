"""Export models in TensorFlow Serving's layout: `base_dir/<version>/saved_model.pb`."""

import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from stitchmark.atomic import PARTIAL_SUFFIX, refuse_existing
from stitchmark.errors import InputError
from stitchmark.keras_inputs import declared_inputs, infer


def export_classifier(
    model: keras.Model, base_dir: str | os.PathLike[str], version: int | None = None
) -> Path:
    """Write a SavedModel that needs only TensorFlow to load, and return its folder.

    Its `serving_default` signature takes `images`, a batch as the model takes it, and returns
    `scores`, the model's output unchanged. `version` is as in `write_versioned`.
    """
    spec = _input_spec(model)

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = keras.tree.flatten(infer(model, images))
        if len(outputs) != 1:
            raise InputError(
                f"A classifier to export must have one output. Received {len(outputs)}. "
                "Export `keras.Model(model.input, the_class_output)`."
            )
        # Not every server can write half floats as JSON.
        is_half = "float16" in outputs[0].dtype.name
        return {"scores": tf.cast(outputs[0], tf.float32) if is_half else outputs[0]}

    # Only what the graph reads is kept, so neither optimiser state nor Keras objects are exported.
    signature = tf.function(serve, autograph=False).get_concrete_function(spec)
    module = tf.Module()
    module.weights = list(signature.variables)
    module.tables = [
        layer.lookup_table for layer in model._flatten_layers() if hasattr(layer, "lookup_table")
    ]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    return write_versioned(
        base_dir, lambda folder: tf.saved_model.save(module, str(folder), signature, options), version
    )


def _input_spec(model: keras.Model) -> tf.TensorSpec:
    inputs = declared_inputs(model)
    if len(inputs) == 1:
        return tf.TensorSpec(inputs[0].shape, inputs[0].dtype, "images")
    # A subclassed model remembers only the shape that it was built on.
    shape = (model.get_build_config() or {}).get("input_shape")
    if inputs or not isinstance(shape, tuple | list) or not all(isinstance(n, int | None) for n in shape):
        raise InputError(
            f"A classifier to export must be built and have one input. {model.name} declares {len(inputs)}. "
            "Wrap it: `keras.Sequential([keras.Input(shape), model])`."
        )
    return tf.TensorSpec((None, *shape[1:]), tf.float32, "images")


def versions(base_dir: Path) -> dict[int, Path]:
    """The numbered entries of a base folder."""
    return {int(p.name): p for p in base_dir.iterdir() if p.name.isascii() and p.name.isdigit()}


def write_versioned(
    base_dir: str | os.PathLike[str], save: Callable[[Path], None], version: int | None = None
) -> Path:
    """Let `save` fill a new version's folder, which appears whole or not at all, and return it.

    Args:
        save: Writes into the empty folder that it is given.
        version: By default, one more than the highest in `base_dir`. An existing one is never replaced.
    """
    base_dir = Path(base_dir)
    if version is not None and (type(version) is not int or version < 0):
        raise InputError(f"version must be an integer of at least 0. Received: {version!r}.")
    # A server that watches base_dir ignores names that are not numbers.
    partial = base_dir / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"
    try:
        partial.mkdir(parents=True)
    except OSError as error:
        raise InputError(
            f"Cannot export into {base_dir}: {error.strerror}. Choose another folder."
        ) from error
    try:
        _next_folder(base_dir, version)
        save(partial)
        _flush(partial)
        while True:
            target = _next_folder(base_dir, version)
            try:
                return partial.rename(target)
            except OSError:
                # A rename does not replace a folder with files in it: another export came first.
                if not target.exists():
                    raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _next_folder(base_dir: Path, version: int | None) -> Path:
    taken = versions(base_dir)
    if version in taken:
        refuse_existing(taken[version])
    return base_dir / str(max(taken, default=0) + 1 if version is None else version)


def _flush(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
