"""Export models in TensorFlow Serving's layout: `base_dir/<version>/saved_model.pb`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from stitchmark import graph_images
from stitchmark.atomic import flush_folder, partial_folder, refuse_existing
from stitchmark.data.loader import fit_batch
from stitchmark.errors import InputError
from stitchmark.keras_inputs import declared_inputs, infer
from stitchmark.value_range import CONVENTIONS, Bounds, ValueRange, is_picture_shape

type Signature = tf.types.experimental.ConcreteFunction


def export_classifier(
    model: keras.Model,
    base_dir: str | os.PathLike[str],
    version: int | None = None,
    *,
    input_range: Bounds | None = None,
) -> Path:
    """Write a classifier as a SavedModel that needs only TensorFlow to load.

    Its `serving_default` signature takes `images`, a batch as the model takes it, and returns `scores`, the
    model's output unchanged. A model of grey or RGB images whose range is known also gets `classify`, which
    takes `image_bytes`: JPEG or PNG files of any size.

    Args:
        model: A Keras model with one input and one output.
        base_dir: The folder that holds the model's versions.
        version: By default, one more than the highest in `base_dir`. An existing one is never replaced.
        input_range: What the model takes for black and white, as `frontier.find_input_range` or a key's
            `value_range.bounds` gives it. A model that takes bytes, or starts by dividing by 255, needs none.
            For any other, `classify` is left out rather than fed by a guess.

    Returns:
        The new version's folder.

    Raises:
        InputError: The model or the range cannot be used, or the version exists.
    """
    value_range = declared_range(model) if input_range is None else ValueRange.of(*input_range)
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

    signatures = {"serving_default": tf.function(serve, autograph=False).get_concrete_function(spec)}
    if value_range and takes_images(model):
        if len(value_range.low) not in (1, *spec.shape[3:]):
            raise InputError(f"The input range has {len(value_range.low)} channels, and the model does not.")
        signatures["classify"] = _on_files(signatures["serving_default"], spec, value_range)
    # Keras has no public way to the layers inside a custom one.
    tables = [layer.lookup_table for layer in model._flatten_layers() if hasattr(layer, "lookup_table")]
    return write_versioned(base_dir, lambda folder: save_signatures(folder, signatures, tables), version)


def takes_images(model: keras.Model) -> bool:
    """Whether the model can be given one grey or RGB image, channels last."""
    spec = _input_spec(model)
    shape = spec.shape.as_list()
    numeric = spec.dtype.is_floating or spec.dtype.is_integer
    return numeric and shape[0] in (None, 1) and is_picture_shape(shape[1:])


def declared_range(model: keras.Model) -> ValueRange | None:
    """0..255 if the model itself says so: it takes bytes, or scales them first."""
    first = _first_step(model)
    scales = (
        isinstance(first, keras.layers.Rescaling)
        and np.isclose(np.ravel(first.scale)[:, None], [1 / 255, 2 / 255]).any()
    )
    return CONVENTIONS["0..255"] if scales or _input_spec(model).dtype == tf.uint8 else None


def _first_step(model: keras.Operation) -> keras.Operation | None:
    """What first changes the values. Resizing and augmentation leave their range as it is."""
    passive = keras.layers.InputLayer | keras.layers.Resizing | keras.layers.CenterCrop
    steps = model.layers if isinstance(model, keras.Sequential) else getattr(model, "operations", None)
    if steps is None:
        return None if isinstance(model, passive) or type(model).__name__.startswith("Random") else model
    return next((found for step in steps if (found := _first_step(step)) is not None), None)


def _on_files(on_tensors: Signature, spec: tf.TensorSpec, value_range: ValueRange) -> Signature:
    def scores(content: tf.Tensor) -> tf.Tensor:
        on_white = graph_images.flattened if spec.shape[3:] == [3] else graph_images.grey
        levels = tf.cast(on_white(graph_images.decode(content), 255), tf.float32)[None]
        if spec.shape[1:3].is_fully_defined():
            levels = tf.round(fit_batch(levels, tuple(spec.shape[1:3])))
        images = value_range.from_levels(levels if spec.shape.rank == 4 else levels[..., 0])
        images = tf.cast(tf.round(images) if spec.dtype.is_integer else images, spec.dtype)
        return on_tensors(images)["scores"][0]

    @tf.function
    def classify(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return {
            "scores": tf.map_fn(scores, image_bytes, fn_output_signature=on_tensors.output_dtypes["scores"])
        }

    return classify.get_concrete_function(graph_images.FILES)


def save_signatures(folder: Path, signatures: Mapping[str, Signature], tables: Sequence[object] = ()) -> None:
    # Only what the graphs read is kept, so neither optimiser state nor Keras objects are exported.
    module = tf.Module()
    module.weights, module.tables = list(signatures["serving_default"].variables), list(tables)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), dict(signatures), options)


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
    base_dir: str | os.PathLike[str],
    save: Callable[[Path], None],
    version: int | None = None,
    *,
    private: bool = False,
) -> Path:
    """Let `save` fill a new version's folder, which appears whole or not at all, and return it.

    Args:
        save: Writes into the empty folder that it is given.
        version: By default, one more than the highest in `base_dir`. An existing one is never replaced.
        private: Let only the owner read it, from its first byte on.
    """
    base_dir = Path(base_dir)
    if version is not None and (type(version) is not int or version < 0):
        raise InputError(f"version must be an integer of at least 0. Received: {version!r}.")
    # A server that watches base_dir ignores names that are not numbers.
    with partial_folder(base_dir, private=private) as partial:
        _next_folder(base_dir, version)
        save(partial)
        for path in partial.rglob("*") if private else ():  # so that a copy of one file is private too
            path.chmod(0o700 if path.is_dir() else 0o600)
        flush_folder(partial)
        while True:
            target = _next_folder(base_dir, version)
            try:
                return partial.rename(target)
            except OSError:
                # A rename does not replace a folder with files in it: another export came first.
                if not target.exists():
                    raise


def _next_folder(base_dir: Path, version: int | None) -> Path:
    taken = versions(base_dir)
    if version in taken:
        refuse_existing(taken[version])
    return base_dir / str(max(taken, default=0) + 1 if version is None else version)
