"""`verify`: ask a suspect about a key, and weigh its answers."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from frontier import statistics
from frontier.key import Key
from frontier.label_maps import UNKNOWN, LabelMap, checked_label_map, translate
from frontier.suspects.inputs import MAX_SIDE, ChannelOrder, Convention
from frontier.suspects.suspect import Suspect, SuspectSource, open_suspect
from frontier.transcript import KeyRecord, Recorder, Settings, SuspectIdentity, Transcript
from frontier.trials import search, settle_reading
from stitchmark.errors import InputError, SuspectError
from stitchmark.value_range import CONVENTIONS, Bounds, ValueRange

PAIRS_THRESHOLD = 0.05
KEY_THRESHOLD = 1e-6
# A dishonest accuser may have redrawn a key this often, looking for one that fits an innocent model.
RETRY_BITS = 80
# Two ways each: the test, classes or embeddings, and whether a range, a size or an output is given. Three
# ways each: the channel order, the kind of label map, and how a lone number is read. That makes 864 ways.
SWITCH_BITS = 10
_MOST_UNMAPPED = 20

type KeySet = Key | Sequence[Key] | Iterable[object]


class Verdict(dict[str, Any]):
    """The result of `verify`: a dict that is true when `success` is.

    | Field | Meaning |
    |---|---|
    | `success`, `threshold` | `p_value`, or with `third_party` set `third_party_p_value`, is below it. |
    | `p_value` | The chance that a model which never saw the key does as well, all searches paid for. |
    | `false_preds`, `max_fals_pred_tolerance` | Errors, and the number that they must stay below. |
    | `guaranteed` | The labels were recomputed from the key's hash, so they are known to be fair coins. |
    | `third_party`, `third_party_p_value` | The evidence holds even if the accuser is dishonest. |
    | `points`, `undecided` | Points asked, and answers outside the point's pair: errors, but no evidence. |
    | `queries`, `test` | Inputs sent, and `binomial` or `sequential`. |
    | `input_range`, `channel_order` | How the suspect was fed. A range of None is the key's own. |
    | `embeddings`, `label_map`, `unmapped` | How it was read, and its answers that your map lacks. |
    | `at_median` | Its two classes were split at the points' median score, and not at its own threshold. |
    | `control_accuracy` | Its accuracy on the key's ordinary images, if it was asked about them. |
    | `licensee`, `fingerprint`, `suspect` | Which key, and which suspect. |
    | `licensees`, `keys` | For a list of keys: those that verify, and the verdict on each. |

    Attributes:
        transcript: The settings and the suspect's answers, for `write_evidence`. As secret as the key.
    """

    transcript: Transcript | None = None

    def __bool__(self) -> bool:
        return bool(self["success"])


def verify(
    model: SuspectSource,
    key_set: KeySet,
    threshold: float | None = None,
    *,
    early_stop: bool = False,
    third_party: bool = False,
    label_map: LabelMap | None = None,
    embeddings: bool | None = None,
    input_range: Bounds | None = None,
    channel_order: ChannelOrder | None = None,
    input_size: tuple[int, int] | None = None,
    output: str | None = None,
    upload: str | None = None,
) -> Verdict:
    """Test whether a suspect carries a key's watermark, through its answers alone.

    Args:
        model: A Keras model, a loaded SavedModel, a path to either or to an ONNX or TFLite file, a URL, or
            a callable that returns scores, labels, top-k lists or embeddings.
        key_set: A `Key`; a list of keys, one for each licensee; or plain (point, label) pairs, as a
            tf.data.Dataset, a list or two arrays.
        threshold: The accepted chance of accusing an innocent model, over all keys together.
            By default 0.05 for plain pairs and 1e-6 for a `Key`.
        early_stop: Stop asking as soon as the verdict is certain.
        third_party: Succeed only on evidence that holds even if the accuser is dishonest.
        label_map: For a suspect that renamed its classes: {its label: the owner's class}, or "auto" to learn
            that from the key's control images. "auto" is the default if it answers with names.
        embeddings: The suspect returns embeddings or feature maps, and no classes. By default, it does if
            its output has neither the size of the key's classes nor their meaning.
        input_range: The suspect's (low, high), each a number or one number a channel. By default, the
            key's range and then the usual ones are tried.
        channel_order: "rgb" for the key's order, or "bgr" for its reverse. By default, both are tried.
        input_size: The suspect's (height, width), if it differs from the key's and is not declared.
        output: The output to read, if the suspect has several.
        upload: Where a plain HTTP endpoint takes its image: "body", "form:FIELD" or "json:FIELD".

    Returns:
        The verdict, which is true if the suspect is verified.

    Raises:
        InputError: An argument cannot be used, or the key was altered or is too short for the threshold.
        SuspectError: The suspect is broken, unreachable or fed wrongly. That is never a verdict.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> points, labels = rng.random((100, 4)), rng.integers(0, 2, 100)
        >>> verdict = verify(lambda inputs: inputs[:, :2], (points, labels))
        >>> verdict["success"], verdict["max_fals_pred_tolerance"]
        (False, 42)
    """
    keys, several = distinct_keys(key_set)
    if threshold is None:
        threshold = KEY_THRESHOLD if several or isinstance(key_set, Key) else PAIRS_THRESHOLD
    if not 0 < threshold < 1:
        raise InputError(f"`threshold` is a probability between 0 and 1. Received: {threshold}.")
    suspect = open_suspect(model, input_range, input_size, output, channel_order=channel_order, upload=upload)
    settings = Settings(
        threshold=threshold,
        early_stop=early_stop,
        third_party=third_party,
        label_map=checked_label_map(label_map),
        embeddings=embeddings,
        **vars(suspect.options),
    )
    transcript = Transcript(
        release=version("stitchmark"),
        checked_at=datetime.now(UTC).replace(microsecond=0),
        suspect=SuspectIdentity(
            description=suspect.description, address=suspect.address, sha256=suspect.sha256
        ),
        settings=settings,
        records=[
            KeyRecord(fingerprint=key.fingerprint, conventions=_conventions(suspect, key)) for key in keys
        ],
    )
    return judge(transcript, keys, several, suspect)


def distinct_keys(key_set: KeySet) -> tuple[list[Key], bool]:
    """The keys, and whether they came as a list."""
    if isinstance(key_set, Sequence) and len(key_set) and all(isinstance(key, Key) for key in key_set):
        return list({key.fingerprint: key for key in key_set}.values()), True
    return [key_set if isinstance(key_set, Key) else Key.from_pairs(key_set)], False


def _conventions(suspect: Suspect, key: Key) -> list[Convention]:
    """Without controls, nothing would show a wrong convention to be wrong."""
    if key.pictures and len(key.control_labels):
        return suspect.conventions(key.inputs(slice(1)).shape[1:], key.value_range.bounds)
    return [suspect.convention]


def judge(transcript: Transcript, keys: list[Key], several: bool, suspect: Suspect | None = None) -> Verdict:
    """The verdict on a suspect, whose answers go into the transcript. Without one, they come from there."""
    verdicts = []
    for key, record in zip(keys, transcript.records, strict=True):
        recorder = Recorder(key, record, suspect)
        _check_key(key, record, transcript)
        if suspect is not None:
            settle_reading(recorder, transcript.settings)
            as_classes = not record.embeddings and transcript.settings.label_map is None
            two_classes = key.pairs is not None and key.pairs.max() == 1
            record.two_scores = bool(as_classes and two_classes and suspect.scores_two_classes)
        verdicts.append(_verdict(recorder, transcript))
    verdict = min(verdicts, key=lambda one: (not one, one["p_value"]))
    if several:
        named = [one["licensee"] or one["fingerprint"] for one in verdicts if one]
        verdict = Verdict(
            verdict, queries=sum(one["queries"] for one in verdicts), licensees=named, keys=verdicts
        )
    verdict.transcript = transcript
    return verdict


def _accuser_cost(key: Key, record: KeyRecord, settings: Settings) -> float:
    """The price of all that a dishonest accuser could have chosen after seeing the labels."""
    bits = RETRY_BITS + SWITCH_BITS
    if settings.input_range in (key.value_range, *CONVENTIONS.values()):
        bits += 1 + math.ceil(math.log2(len(CONVENTIONS) + 1))
    elif settings.input_range is not None:
        bits += 1 + 32 * 2 * len(settings.input_range.low) + 1
    if settings.input_size is not None:
        bits += math.ceil(2 * math.log2(MAX_SIDE))
    return bits * statistics.BIT + (0.0 if settings.output is None else math.log(record.outputs))


def _bars(key: Key, record: KeyRecord, transcript: Transcript) -> tuple[float, float]:
    """What a trial's log p must be below: for success, and for a third party."""
    settings, keys = transcript.settings, len(transcript.records)
    # The accuser chooses the threshold too.
    strict = math.log(min(settings.threshold, KEY_THRESHOLD) / keys) - _accuser_cost(key, record, settings)
    return strict if settings.third_party else math.log(settings.threshold / keys), strict


def _check_key(key: Key, record: KeyRecord, transcript: Transcript) -> None:
    settings = transcript.settings
    if not key.check_draw() and settings.third_party:
        raise InputError("A third party cannot check how this key was labelled. Make one with `watermark`.")
    test = statistics.sequential_test if settings.early_stop else statistics.binomial_test
    bar = _bars(key, record, transcript)[0] - statistics.search_costs(len(record.conventions))[0]
    if not statistics.tolerance(test(len(key)), bar):
        raise InputError(
            f"A key of {len(key)} distinct points cannot reach this threshold even without an error. "
            f"It needs at least {math.ceil(-bar / statistics.BIT) + 2 * settings.early_stop}."
        )


def _verdict(recorder: Recorder, transcript: Transcript) -> Verdict:
    key, record, settings = recorder.key, recorder.record, transcript.settings
    bar, third_party_bar = _bars(key, record, transcript)
    outcome = search(recorder, settings, bar)
    trial, success = outcome.trial, bool(outcome.log_p < bar)
    answers = recorder.answers(trial.convention, "points", outcome.points)
    if settings.label_map is None and not len(key.control_labels):
        _check_without_controls(answers, key, record.classes)
    control_accuracy = None if success and settings.early_stop else trial.control_accuracy
    guaranteed, undecided = key.pairs is not None, outcome.points - outcome.coins
    log_p, convention = (
        outcome.log_p + math.log(len(transcript.records)),
        record.conventions[trial.convention],
    )
    log_third_party_p = log_p + _accuser_cost(key, record, settings) if guaranteed else 0.0
    return Verdict(
        success=success,
        false_preds=outcome.errors + undecided,
        max_fals_pred_tolerance=statistics.tolerance(trial.test(outcome.coins), bar - outcome.cost)
        + undecided,
        p_value=statistics.from_log(log_p),
        threshold=settings.threshold,
        guaranteed=guaranteed,
        third_party=bool(guaranteed and outcome.log_p < third_party_bar),
        third_party_p_value=statistics.from_log(log_third_party_p),
        test="sequential" if settings.early_stop else "binomial",
        points=outcome.points,
        undecided=undecided,
        queries=record.queries,
        input_range=_as_lists(convention.input_range),
        channel_order=convention.channel_order,
        embeddings=record.embeddings,
        at_median=outcome.at_median,
        control_accuracy=control_accuracy,
        label_map=outcome.label_map,
        unmapped=_unmapped(answers, settings),
        licensee=key.licensee,
        fingerprint=key.fingerprint,
        suspect=transcript.suspect.description,
    )


def _as_lists(value_range: ValueRange | None) -> list[float] | list[list[float]] | None:
    """As `input_range` takes it."""
    return None if value_range is None else np.squeeze([value_range.low, value_range.high]).tolist()


def _unmapped(answers: np.ndarray, settings: Settings) -> list[str]:
    if not isinstance(settings.label_map, dict) or answers.ndim > 1:
        return []
    names, counts = np.unique(answers[translate(answers, settings.label_map) == UNKNOWN], return_counts=True)
    return [str(name) for name in names[np.argsort(-counts, stable=True)][:_MOST_UNMAPPED]]


def _check_without_controls(answers: np.ndarray, key: Key, classes: int | None) -> None:
    if classes is not None and key.labels.max() >= classes:
        raise SuspectError(f"The key has class {key.labels.max()}, but the suspect only {classes} classes.")
    if len(np.unique(answers)) == 1 < len(np.unique(key.labels)):
        raise SuspectError(
            f"The suspect answers class {answers[0]} to every point, so there is no verdict. "
            "It is broken or being fed wrongly: check its input range."
        )
