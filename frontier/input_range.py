"""Find the range in which a model takes pictures, by how well it does on labelled ones in each."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import keras
import numpy as np
from scipy.special import log_softmax

from frontier.classifier import Classifier, input_shape
from frontier.examples import Examples
from frontier.sampling import holds_plain_pixels, is_stored, read_examples
from stitchmark.data import Source
from stitchmark.errors import InputError
from stitchmark.value_range import CONVENTIONS, ValueRange

_SAMPLES = (32, 64, 128, 256, 512, 1024, 2048, 4096)
_SURE = 3  # standard errors
_SAME_ANSWERS = 0.97
_TEMPERATURES = np.geomspace(0.03, 3000, 31)
# Even an overfitted model is calibrated by a temperature far below these.
_TOO_SURE = (10, 20)
# As powers of the inverse frequency.
_CLASS_WEIGHTS = (0, 0.25, 0.5, 0.75, 1)
_WAY_OUT = "Give `input_range` (--input-range LOW HIGH), or data that is prepared as the model takes it."


def find_input_range(model: keras.Model, dataset: Source) -> tuple[np.ndarray, np.ndarray]:
    """Find what a model takes for black and for white.

    It tries 0..1, 0..255, -1..1, -0.5..0.5, ImageNet's two normalisations and the data's own mean and
    deviation. `watermark` does this by itself.

    Args:
        model: A trained Keras classifier.
        dataset: Labelled pictures: any source of `stitchmark.load`.

    Returns:
        (low, high), each with one value or one for each channel, as `input_range` arguments take it.

    Raises:
        InputError: No range fits clearly better than the others, or the model takes BGR.
    """
    examples = read_examples(dataset, _SAMPLES[-1], np.random.default_rng(0), shape=input_shape(model))
    found = in_models_range(Classifier(model, examples), examples, None, as_given=not is_stored(dataset))
    return found.value_range.bounds


def in_models_range(
    classifier: Classifier, examples: Examples, declared: ValueRange | None, *, as_given: bool
) -> Examples:
    """Plain pixels are brought to the `declared` range, or to the one that is found. Other data stays.

    With `as_given`, the data's own range has the benefit of the doubt.
    """
    plain = holds_plain_pixels(examples)
    if declared is None:
        # Whole numbers in a table are flattened pixels only if the model does clearly better on them so.
        as_given = as_given or not examples.pictures
        return examples.in_range(_search(classifier, examples, as_given)) if plain else examples
    if len(declared.low) not in (1, examples.shape[-1]):
        raise InputError(f"The input range has {len(declared.low)} channels, the data {examples.shape[-1]}.")
    if plain:
        return examples.in_range(declared)
    if not declared.holds(examples.stored):
        raise InputError(
            f"The data spans {examples.stored.min():g} to {examples.stored.max():g}, outside the declared "
            "input range."
        )
    return replace(examples, value_range=declared)


def _losses(logits: np.ndarray, examples: Examples, temperatures: Iterable[float] = (1,)) -> np.ndarray:
    """On the first examples, at the best of the temperatures and with any class weights undone.

    A wider range makes a timid model look better than it is. A shifted one does so for a model that was
    trained to favour its rare class.
    """
    counts = np.bincount(examples.labels, minlength=logits.shape[1]) + 1
    leans = _CLASS_WEIGHTS if counts.max() > 1.5 * counts.min() else (0,)
    scores, rows = np.nan_to_num(np.float64(logits)), np.arange(len(logits))
    tried = (
        -log_softmax(scores / temperature + lean * np.log(counts), axis=1)[rows, examples.labels[rows]]
        for temperature, lean in itertools.product(temperatures, leans)
    )
    return min(tried, key=np.mean)


def _clearly_worse(losses: np.ndarray, others: np.ndarray) -> bool:
    gaps = losses - others
    return bool(gaps.mean() > max(_SURE * gaps.std() / np.sqrt(len(gaps)), 1e-3))


def _candidates(examples: Examples) -> list[ValueRange]:
    ranges = [examples.value_range, *CONVENTIONS.values()]
    if examples.pictures:
        pixels = examples[:256].in_range(CONVENTIONS["0..1"]).inputs()
        axes = (0, 1, 2) if pixels.ndim == 4 else None
        ranges.append(ValueRange.standardised(pixels.mean(axes), pixels.std(axes) + 1e-6))
    channels = (1, 3) if examples.shape[2:] == (3,) else (1,)
    return [one for one in dict.fromkeys(ranges) if len(one.low) in channels]


def _search(classifier: Classifier, examples: Examples, as_given: bool) -> ValueRange:
    """A race: the sample doubles, and ranges drop out as soon as they are clearly worse than the best."""
    own = examples.value_range
    logits = {one: np.zeros((0, classifier.classes), np.float32) for one in _candidates(examples)}
    sizes = [size for size in _SAMPLES if size <= max(1024, 16 * classifier.batch_size)]
    for size in sizes:
        labels = examples.labels[:size]
        for one, known in logits.items():
            if len(known) < len(labels):
                more = classifier.in_batches(classifier.logits, examples[len(known) : size].in_range(one))
                logits[one] = np.concatenate([known, more])
        calibrated = {one: _losses(found, examples, _TEMPERATURES) for one, found in logits.items()}
        best = min(calibrated.values(), key=np.mean)
        plain = {
            one: _losses(logits[one], examples) for one in logits if not _clearly_worse(calibrated[one], best)
        }
        winner = min(plain, key=lambda one: plain[one].mean())
        # A network with small biases gives the same answers at 255 times its range, only far too surely.
        logits = {
            one: logits[one] for one in plain if not _clearly_worse(plain[one], 2 * plain[winner] + 0.1)
        }
        if as_given and own in logits and (own == winner or size == sizes[-1]):
            return own
        if len(logits) == 1:
            break
    answers = logits[winner].argmax(1)
    rivals = [one for one in logits if np.mean(logits[one].argmax(1) == answers) < _SAME_ANSWERS]
    if rivals:
        raise InputError(
            f"The model's input range is unclear: it does about as well on ({winner}) as on ({rivals[0]}), "
            f"with {np.mean(answers == labels):.0%} right. {_WAY_OUT}"
        )
    _require_best_nearby(classifier, examples[: _SAMPLES[-1]].in_range(winner))
    return winner


def _require_best_nearby(classifier: Classifier, examples: Examples) -> None:
    """The best of the usual ranges is still wrong for a model that takes an unusual one."""
    inputs, (low, high) = examples.inputs(slice(max(64, classifier.batch_size))), examples.value_range.bounds
    middle, span = (low + high) / 2, high - low

    def losses(changed: np.ndarray) -> np.ndarray:
        return _losses(classifier.in_batches(classifier.logits, changed), examples, _TEMPERATURES)

    logits = classifier.in_batches(classifier.logits, inputs)
    if _clearly_worse(*(_losses(logits, examples, [temperature]) for temperature in _TOO_SURE)):
        raise InputError(
            f"The model's input range is none of the usual ones: on the closest ({examples.value_range}) it "
            f"is far too sure of its wrong answers. {_WAY_OUT}"
        )
    found = _losses(logits, examples, _TEMPERATURES)
    if inputs.shape[3:] == (3,) and _clearly_worse(found, losses(inputs[..., ::-1])):
        raise InputError(
            "The model takes its channels as BGR, and the data is RGB. Give data that is prepared as the "
            "model takes it, or put a layer that reverses the channels in front of the model."
        )
    nearby = [(inputs - middle) * scale + middle for scale in (0.6, 1.6)] + [
        inputs + span * shift for shift in (-0.2, 0.2)
    ]
    if any(_clearly_worse(found, losses(changed)) for changed in nearby):
        raise InputError(
            f"The model's input range is none of the usual ones: it does better away from the closest "
            f"({examples.value_range}). {_WAY_OUT}"
        )
