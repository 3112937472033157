"""`watermark`: make a key, train it in, and keep as much of it as the model's accuracy allows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import keras
import numpy as np

from frontier import statistics
from frontier.adversaries import near_frontier, step_in_levels
from frontier.classifier import Classifier, copy_model, input_shape, require_fit
from frontier.examples import Examples
from frontier.finetune import EPOCHS, Augmentation, KeyTrainer
from frontier.input_range import in_models_range
from frontier.key import MAX_POINTS, Key, pick_controls, randomness
from frontier.network_parts import NetworkParts
from frontier.report import Change, MarkingReport
from frontier.sampling import holds_plain_pixels, is_stored, read_examples
from frontier.verification import KEY_THRESHOLD
from stitchmark.data import Source, layout_of
from stitchmark.data.layout import role_of
from stitchmark.errors import InputError
from stitchmark.value_range import Bounds, ValueRange

MAX_LOSS = 0.005
_TRAINING_EXAMPLES, _TEST_EXAMPLES = 50_000, 10_000
# With the controls, a full check stays near 1,024 queries.
_LONGEST_DEFAULT = 960
# Few columns leave little room between points.
_LONGEST_FOR_TABLES = 400
# Enough for a third party's verdict with an error or two.
_SHORTEST_DEFAULT = 160
_EXAMPLES_A_POINT, _ROWS_A_POINT = 25, 12
_MAX_STEP_LEVELS = 8
# (boost, share of varied points). A model with little room to spare gets a harder push, and fewer variants.
_ROUNDS = ((1, 0.5), (3, 0.25), (9, 0), (27, 0))
_ERRORS_AIMED_AT, _ERRORS_ALLOWED = 0.04, 0.15
_SHARES_TRIED = (1, 0.85, 0.7, 0.6, 0.5, 0.4, 0.3)
_SAMPLING_ERRORS = 1
# A table has too few columns for one FGSM step to set a point apart from its neighbours.
_TABLE_OFFSET_LEVELS = 32


@dataclass(frozen=True)
class MarkingData:
    """Examples to train on, examples to measure on, and what the latter are."""

    train: Examples
    test: Examples
    measured_on: str


@dataclass(frozen=True)
class Settings:
    """The choices of `watermark`, checked."""

    l: int | None = None
    eps: float | None = None
    epochs: int = EPOCHS
    strength: float = 1.0
    max_loss: float = MAX_LOSS
    seed: int | None = None
    verbose: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.epochs, int | np.integer) or self.epochs < 1:
            raise InputError(f"`epochs` is a whole number from 1 up. Received: {self.epochs!r}.")
        if not 0 < self.strength <= 1:
            raise InputError(f"`strength` is a share above 0 and up to 1. Received: {self.strength!r}.")
        if not 0 <= self.max_loss < 0.5:
            raise InputError(
                f"`max_loss` is a share below 0.5: half a point is 0.005. Received: {self.max_loss!r}."
            )

    def key_length(self, data: Examples) -> int:
        l, examples = self.l, len(data)
        if l is None:
            wanted = (
                examples // _EXAMPLES_A_POINT
                if data.pictures
                else min(examples // _ROWS_A_POINT, _LONGEST_FOR_TABLES)
            )
            l = int(np.clip(wanted, _SHORTEST_DEFAULT, _LONGEST_DEFAULT))
        if not isinstance(l, int | np.integer) or not 20 <= l <= min(MAX_POINTS, examples // 2):
            raise InputError(
                f"A key has at least 20 points, and needs twice as many distinct examples. This one would "
                f"have {l}, from {examples} examples. Give more data, or set `l`."
            )
        return l


def watermark(
    model: keras.Model,
    dataset: Source,
    validation_data: Source | None = None,
    *,
    max_loss: float = MAX_LOSS,
    l: int | None = None,
    eps: float | None = None,
    epochs: int = EPOCHS,
    strength: float = 1.0,
    input_range: Bounds | None = None,
    licensee: str | None = None,
    other_keys: Iterable[Key] = (),
    key: Key | None = None,
    seed: int | None = None,
    verbose: int = 1,
) -> Key:
    """Make a key and train it into `model`, in place.

    The mark goes into the backbone, frozen or not. The head, the trainable flags, batch normalisation's
    statistics and the optimiser stay as they are.

    Args:
        model: A trained Keras classifier with one float input and one output.
        dataset: The labelled training data, as the model takes it, or any source of `stitchmark.load`.
        validation_data: What accuracy is measured on. By default the source's test or validation split, or
            else a part of `dataset` that marking leaves out.
        max_loss: The most accuracy, and the most mean recall, that marking may cost beyond one standard
            error of the measurement. The strongest mark within it is kept.
        l: The number of key points. By default 160 to 960, by the amount of data.
        eps: The largest FGSM step, in the model's units. By default 8/255 of a picture's range.
        epochs: Passes over the key. Fewer take less time, and outlast less retraining.
        strength: The largest share of the change in weights that is kept. Less costs less accuracy, and
            outlasts less retraining.
        input_range: The model's (low, high), if the data is plain pixels. By default it is found.
        licensee: A name for the key to carry.
        other_keys: Other licensees' keys. The new one is made from other examples, while there are any.
        key: A key to train in again, after the model was retrained. No new one is made.
        seed: Makes the key repeatable, and so guessable. Leave it out for a real key.
        verbose: 1 shows progress and prints the report, 2 only shows progress, 0 does neither.

    Returns:
        The key. Its `report` says what marking cost.

    Raises:
        InputError: The model does not fit the data, or no mark holds within `max_loss`. The model is then
            as it was, and the message says what would help.

    Examples:
        >>> import keras
        >>> keras.utils.set_random_seed(0)
        >>> x = np.random.default_rng(0).normal(size=(2000, 40)).astype("float32")
        >>> y = x[:, :3].argmax(1)
        >>> layers = [keras.layers.Dense(128, "relu"), keras.layers.Dense(3, "softmax")]
        >>> model = keras.Sequential([keras.Input((40,)), *layers])
        >>> model.compile("adam", "sparse_categorical_crossentropy")
        >>> _ = model.fit(x, y, epochs=5, verbose=0)
        >>> key = frontier.watermark(model, (x, y), max_loss=0.05, verbose=0)
        >>> bool(frontier.verify(model, key))
        True
    """
    settings = Settings(l, eps, epochs, strength, max_loss, seed, verbose)
    if key is not None and input_range is None and key.pictures:
        input_range = key.value_range.bounds
    data = read_marking_data(model, dataset, validation_data, input_range, seed)
    return Marker(model, data, settings, other_keys).mark(model, licensee, key)


def watermark_copies(
    model: keras.Model,
    dataset: Source,
    licensees: Iterable[str | None],
    validation_data: Source | None = None,
    *,
    max_loss: float = MAX_LOSS,
    l: int | None = None,
    epochs: int = EPOCHS,
    strength: float = 1.0,
    input_range: Bounds | None = None,
    other_keys: Iterable[Key] = (),
    verbose: int = 1,
) -> Iterator[tuple[str | None, keras.Model, Key]]:
    """Mark one copy of a model for each licensee. Their keys share no source example while the data allows.

    Args:
        model: A trained Keras classifier. It is not changed.
        dataset: As in `watermark`.
        licensees: Their names.
        validation_data: As in `watermark`.
        max_loss: As in `watermark`.
        l: As in `watermark`.
        epochs: As in `watermark`.
        strength: As in `watermark`.
        input_range: As in `watermark`.
        other_keys: The keys of earlier licensees.
        verbose: As in `watermark`.

    Returns:
        An iterator of (licensee, marked copy, key), which marks one copy at a time.

    Raises:
        InputError: A name appears twice, or as in `watermark`.
    """
    names = [licensees] if isinstance(licensees, str) else list(licensees)
    if len(set(names)) < len(names):
        raise InputError("Each licensee needs a name of their own, but one appears twice.")
    settings = Settings(l=l, epochs=epochs, strength=strength, max_loss=max_loss, verbose=verbose)
    data = read_marking_data(model, dataset, validation_data, input_range, None)
    marker = Marker(model, data, settings, other_keys)
    for name in names:
        copy = copy_model(model, data.train)
        if model.compiled:
            copy.compile_from_config(model.get_compile_config())
        yield name, copy, marker.mark(copy, name)


def read_marking_data(
    model: keras.Model,
    dataset: Source,
    validation: Source | None,
    input_range: Bounds | None,
    seed: int | None,
) -> MarkingData:
    """Both parts come as the model takes them."""
    declared = None if input_range is None else ValueRange.of(*input_range)
    rng, shape = np.random.default_rng(seed), input_shape(model)
    names: tuple[str, ...] = ()
    if is_stored(dataset):
        (layout := layout_of(dataset)).require_classes()
        names = layout.classes if any(name != str(n) for n, name in enumerate(layout.classes)) else ()
    given = replace(read_examples(dataset, _TRAINING_EXAMPLES, rng, shape=shape), class_names=names)
    train = in_models_range(Classifier(model, given), given, declared, as_given=not is_stored(dataset))

    def like_train(source: Source, split: str) -> Examples:
        test = read_examples(source, _TEST_EXAMPLES, rng, shape=train.shape, split=split)
        if test.shape != train.shape:
            raise InputError(f"The data to measure on has shape {test.shape}, the other {train.shape}.")
        converted = train.pictures or train.value_range != given.value_range
        return test.in_range(train.value_range) if converted and holds_plain_pixels(test) else test

    if validation is not None:
        return MarkingData(
            train, like_train(validation, _split_to_measure(validation) or "train"), "the validation data"
        )
    if split := _split_to_measure(dataset):
        return MarkingData(train, like_train(dataset, split), f"the {split} split")
    held = np.zeros(len(train), bool)
    held[:: 10 if len(train) > 5000 else 5] = True
    return MarkingData(train[~held], train[held], "training examples that marking left out")


def _split_to_measure(source: Source) -> str | None:
    splits = layout_of(source).splits if is_stored(source) else {}
    return next(
        (name for name in splits if role_of(name) in ("test", "validation") and not splits[name].unlabelled),
        None,
    )


class Marker:
    """Marks a model, or copies of it. What all keys need is worked out once."""

    def __init__(
        self, model: keras.Model, data: MarkingData, settings: Settings, other_keys: Iterable[Key] = ()
    ) -> None:
        self._data, self._settings = data, settings
        self._rng = np.random.default_rng(settings.seed)
        self._length = settings.key_length(data.train)
        self._classifier = Classifier(model, data.train)
        self._parts = NetworkParts(self._classifier)
        self._unmarked = [weight.numpy() for weight in self._parts.weights]
        self._test = self._parts.stem(data.test)
        self._before = self._parts.logits(self._test, self._unmarked).argmax(1)
        self._taken = np.zeros(len(data.train), bool)
        for key in other_keys:
            self._require_match(key)
            self._taken[data.train.nearest(key.inputs())] = True

    def _require_match(self, key: Key) -> None:
        if key.stored.shape[1:] != self._classifier.shape or key.labels.max() >= self._classifier.classes:
            raise InputError(f"{key} was made for a model with other inputs or classes.")

    def mark(self, model: keras.Model, licensee: str | None, key: Key | None = None) -> Key:
        """`model` is the marker's own or a copy of it. It is changed only once the mark is known to hold."""
        settings, parts, train = self._settings, self._parts, self._data.train
        if key is not None:
            self._require_match(key)
            self._taken[train.nearest(key.inputs())] = True
        # A new sample for each key, of examples that no other key came from.
        order = self._rng.permutation(len(train))
        sample = order[np.argsort(self._taken[order], kind="stable")]
        sample = sample[: _EXAMPLES_A_POINT * max(self._length, _SHORTEST_DEFAULT)]
        data, taken = train[sample], self._taken[sample]
        activations = parts.stem(data)
        logits = parts.logits(activations, self._unmarked)
        require_fit(logits, data)
        augmentation = Augmentation.tolerated_by(self._classifier, data, logits)
        if key is None:
            key, sources = self._draw_key(data, logits, augmentation, taken, licensee)
            self._taken[sample[sources]] = True
        else:
            sources = np.flatnonzero(taken)
        held = np.setdiff1d(np.arange(len(data)), sources)
        trainer = KeyTrainer(
            parts, key, data[held], activations[held], logits[held], augmentation, settings.epochs, self._rng
        )
        for boost, varied_share in _ROUNDS:
            trainer.train(boost, varied_share, settings.verbose)
            if self._errors(trainer, key, self._blend(trainer, 1)) <= _ERRORS_AIMED_AT * len(key):
                break
        share, change, errors = self._strongest_affordable(trainer, key)
        position = {id(weight): index for index, weight in enumerate(self._classifier.model.weights)}
        for weight, value in zip(parts.weights, self._blend(trainer, share), strict=True):
            model.weights[position[id(weight)]].assign(value)
        report = self._report(share, change, errors)
        if settings.verbose == 1:
            print(report)
        return replace(key, report=report)

    def _draw_key(
        self,
        data: Examples,
        logits: np.ndarray,
        augmentation: Augmentation,
        taken: np.ndarray,
        licensee: str | None,
    ) -> tuple[Key, np.ndarray]:
        eps, rng = self._settings.eps, self._rng
        step = _MAX_STEP_LEVELS if eps is None else step_in_levels(eps, data)
        moved, near = data, logits
        if eps is None and not data.pictures:
            x = data.inputs()
            offsets = (
                _TABLE_OFFSET_LEVELS * data.level(x) * rng.choice(np.array([-1, 1], np.float32), x.shape)
            )
            moved = replace(data, stored=data.for_key(x + offsets))
            near = self._classifier.predict(moved)
        found = near_frontier(
            self._classifier, moved, near, self._length, step, rng, mirror=augmentation.mirror, taken=taken
        )
        others = np.setdiff1d(np.arange(len(data)), found.sources)
        controls = pick_controls(data[others], (logits.argmax(1) != data.labels)[others])
        salt = randomness(self._settings.seed)[1]
        return Key.draw(found.stored, found.pairs, controls, salt, licensee), found.sources

    def _blend(self, trainer: KeyTrainer, share: float) -> list[np.ndarray]:
        """Part of the way back, after Wortsman et al. (2022). Accuracy returns sooner than the key fades."""
        both = zip(self._unmarked, trainer.weights, strict=True)
        return [before + share * (after.numpy() - before) for before, after in both]

    def _errors(self, trainer: KeyTrainer, key: Key, weights: Sequence[np.ndarray]) -> int:
        return int(np.sum(self._parts.logits(trainer.points, weights).argmax(1) != key.labels))

    def _strongest_affordable(self, trainer: KeyTrainer, key: Key) -> tuple[float, Change, int]:
        settings, log_p, cost = self._settings, statistics.binomial_test(len(key)), None
        for share in (settings.strength * part for part in _SHARES_TRIED):
            weights = self._blend(trainer, share)
            errors = self._errors(trainer, key, weights)
            if errors > _ERRORS_ALLOWED * len(key) or log_p[errors] >= math.log(KEY_THRESHOLD):
                break
            change = Change(
                self._data.test.labels, self._before, self._parts.logits(self._test, weights).argmax(1)
            )
            if change.loss(_SAMPLING_ERRORS) <= settings.max_loss:
                return share, change, errors
            cost = change.loss()
        if cost is None:
            raise InputError(
                f"The model still gets {errors} of {len(key)} key points wrong, so it was left unmarked. It "
                "may be too small for the key: ask for fewer points (`l`), or more `epochs` or `strength`."
            )
        raise InputError(
            f"The weakest mark that holds costs {100 * cost:.2f} points of accuracy or mean recall on "
            f"{self._data.measured_on}, more than `max_loss` allows, so the model was left unmarked. Give "
            f"more of its training data, ask for fewer points (`l`), or set `max_loss` to {cost + 0.001:.3f}."
        )

    def _report(self, share: float, change: Change, errors: int) -> MarkingReport:
        train, worst = self._data.train, change.worst_class
        before, after = (
            float(np.mean(answers == change.labels)) for answers in (change.before, change.after)
        )
        return MarkingReport(
            accuracy_before=before,
            accuracy_after=after,
            measured_on=self._data.measured_on,
            key_errors=errors,
            examples=len(change.labels),
            answers_changed=float(np.mean(change.before != change.after)),
            worst_class=train.name(worst),
            recall_before=float(change.recalls(change.before)[worst]),
            recall_after=float(change.recalls(change.after)[worst]),
            strength=share,
            input_range=str(train.value_range) if train.pictures else None,
        )
