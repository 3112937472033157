"""A Keras callback that marks a model at the end of every `fit`."""

import inspect
import os
import tempfile
from pathlib import Path

import keras
import numpy as np

from frontier.classifier import input_shape
from frontier.key import Key
from frontier.sampling import read_examples
from frontier.watermarking import MAX_LOSS, Settings, watermark
from stitchmark.data import Source
from stitchmark.errors import InputError
from stitchmark.value_range import Bounds


class WatermarkCallback(keras.callbacks.Callback):
    """Marks the model when `fit` ends. After a later `fit`, it trains the same key in again.

    Save the model after `fit` returns: checkpoints that are written during it are not marked. If marking
    fails, `fit` raises `InputError`, and the trained weights are first saved beside the key.

    Args:
        key_path: The key file. It is written the first time, and read from then on.
        dataset: The labelled training data, as in `watermark`.
        validation_data: What accuracy is measured on, as in `watermark`.
        max_loss: As in `watermark`.
        l: As in `watermark`.
        input_range: As in `watermark`.
        licensee: As in `watermark`.
        verbose: As in `watermark`.

    Attributes:
        key: After `fit`, the key with the report of this marking.

    Examples:
        >>> callback = frontier.WatermarkCallback("model.key", stitchmark.sample_path())
        >>> model.fit(batches, epochs=10, callbacks=[callback])  # doctest: +SKIP
    """

    def __init__(
        self,
        key_path: str | os.PathLike[str],
        dataset: Source,
        validation_data: Source | None = None,
        *,
        max_loss: float = MAX_LOSS,
        l: int | None = None,
        input_range: Bounds | None = None,
        licensee: str | None = None,
        verbose: int = 1,
    ) -> None:
        super().__init__()
        self.key_path = Path(key_path)
        self.key: Key | None = None
        self._data, self._input_range, self._licensee = (dataset, validation_data), input_range, licensee
        self._settings = Settings(l=l, max_loss=max_loss, verbose=verbose)

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        """Refuse now what would otherwise fail only after the training.

        Args:
            logs: Unused.
        """
        later = _callbacks_after(self)
        if any(getattr(one, "restore_best_weights", False) or _swaps_weights(one) for one in later):
            raise InputError(
                "Put WatermarkCallback last in `callbacks`. One that follows it replaces the weights when "
                "training ends, which would take the mark out."
            )
        self.key = Key.load(self.key_path) if self.key_path.exists() else None
        if self.key is None:
            self.key_path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.key_path.parent).close()
        enough, rng = 2 * (self._settings.l or 256), np.random.default_rng()
        self._settings.key_length(read_examples(self._data[0], enough, rng, shape=input_shape(self.model)))

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        """Mark the model, and save a new key.

        Args:
            logs: Unused.
        """
        known, self.key, trained = self.key, None, self.model.get_weights()
        try:
            key = watermark(
                self.model,
                *self._data,
                max_loss=self._settings.max_loss,
                l=self._settings.l,
                input_range=self._input_range,
                licensee=self._licensee,
                key=known,
                verbose=self._settings.verbose,
            )
            if known is None:
                key.save(self.key_path)
        except (InputError, OSError) as error:
            self.model.set_weights(trained)
            rescued = Path(tempfile.mkdtemp(prefix="unmarked-", dir=self.key_path.parent), "model.weights.h5")
            self.model.save_weights(rescued)
            raise InputError(f"{error} The trained weights are saved in {rescued}.") from error
        self.key = key


def _swaps_weights(callback: keras.callbacks.Callback) -> bool:
    return isinstance(callback, keras.callbacks.SwapEMAWeights)


def _callbacks_after(callback: keras.callbacks.Callback) -> list[keras.callbacks.Callback]:
    """Keras does not tell a callback of the others, but their list is what calls it."""
    for caller in inspect.stack(0):
        owner = caller.frame.f_locals.get("self")
        if isinstance(owner, keras.callbacks.CallbackList) and callback in owner.callbacks:
            return owner.callbacks[owner.callbacks.index(callback) + 1 :]
    return []
