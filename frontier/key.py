"""A key: the secret points, their labels by fair coins, and ordinary control examples."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from frontier.examples import Examples, first_of_each, spread_over_classes
from frontier.key_file import VERSION, read_key_fields, write_key_fields
from frontier.report import MarkingReport
from stitchmark.errors import InputError
from stitchmark.value_range import LEVELS, ValueRange, is_picture_shape

if TYPE_CHECKING:
    from stitchmark.data import Source

MAX_POINTS = 100_000
# So many controls show that a suspect works. The rest tell input ranges apart, and give class means.
CONTROLS, _STORED_CONTROLS = 64, 256
SALT_BYTES = 32


def randomness(seed: int | None) -> tuple[np.random.Generator, bytes]:
    """A generator for choosing points, and the secret salt of the draw.

    Without `seed`, both come from the operating system, whatever seed the training program has set.
    """
    rng = np.random.default_rng(seed)
    return rng, secrets.token_bytes(SALT_BYTES) if seed is None else rng.bytes(SALT_BYTES)


def digest(purpose: str, parts: Iterable[bytes]) -> bytes:
    """SHA-256 over `purpose` and `parts`, each behind its length so that no two lists read the same."""
    state = hashlib.sha256()
    for part in (f"stitchmark/frontier/1/{purpose}".encode(), *parts):
        state.update(len(part).to_bytes(8, "little"))
        state.update(part)
    return state.digest()


def draw_labels(commitment: bytes, pairs: np.ndarray) -> np.ndarray:
    """One of each row's two classes, by the bits of SHAKE-256(commitment).

    The coins are independent. Forcing exact halves would let an innocent model verify with probability
    0.0545 at a threshold of 0.05.
    """
    stream = hashlib.shake_256(commitment).digest(len(pairs) // 8 + 1)
    coins = np.unpackbits(np.frombuffer(stream, np.uint8))[: len(pairs)]
    return pairs[np.arange(len(pairs)), coins]


@dataclass(frozen=True, eq=False, repr=False)
class Key:
    """What proves that a model is yours. Make one with `watermark`, `Key.from_pairs` or `Key.load`.

    Keep it secret: whoever has it can train it out.

    Attributes:
        stored: The points, as uint8 codes of `value_range` for pictures, or else as float32 inputs.
        labels: The class that the marked model gives each point.
        value_range: The range that the owner's model takes.
        control_codes: Ordinary examples, stored in the same way, with their classes in turn.
        control_labels: Their classes.
        pairs: The two classes that each label was drawn between. None if the labels' origin is unknown.
        salt: Secret bytes that enter the draw.
        licensee: Whose copy carries this key.
        class_names: The classes' names in the order of their indices, where the data gave them.
        version: The format that the key was made in, which decides how its hash is taken.
        report: What `watermark` measured. It is not saved with the key.
    """

    stored: np.ndarray
    labels: np.ndarray
    value_range: ValueRange
    control_codes: np.ndarray
    control_labels: np.ndarray
    pairs: np.ndarray | None = None
    salt: bytes = b""
    licensee: str | None = None
    class_names: tuple[str, ...] = ()
    version: int = VERSION
    report: MarkingReport | None = field(default=None, compare=False)

    @classmethod
    def draw(
        cls,
        stored: np.ndarray,
        pairs: np.ndarray,
        controls: Examples,
        salt: bytes,
        licensee: str | None = None,
    ) -> Key:
        """Label points by the hash of everything else in the key.

        Args:
            stored: The points, as the attribute holds them.
            pairs: Two classes for each point.
            controls: Ordinary examples, which also give the range and the classes' names.
            salt: Secret random bytes.
            licensee: A name for the key to carry.

        Returns:
            The key.
        """
        ordinary = controls.value_range, controls.stored, controls.labels
        unlabelled = cls(stored, pairs[:, 0], *ordinary, pairs, salt, licensee, controls.class_names)
        return replace(unlabelled, labels=draw_labels(unlabelled._commitment, pairs))

    @classmethod
    def from_pairs(cls, key_set: Source, dataset: Source | None = None) -> Key:
        """Make a key of plain (point, label) pairs, so that it can be saved.

        Args:
            key_set: `true_advs + false_advs` from `gen_adversaries`, or a data set of them.
            dataset: Labelled data that supplies control examples.

        Returns:
            The key. Nobody can check how its labels were chosen, so its verdicts are not `guaranteed`.

        Raises:
            InputError: The pairs have no labels, are too many, or give one point two labels.
        """
        from frontier.sampling import read_examples  # TensorFlow, which a saved key does not need

        points, labels = _distinct_pairs(key_set)
        if dataset is None:
            controls = Examples(points[:0], labels[:0], ValueRange.infer(points))
        else:
            rng = np.random.default_rng()
            sample = read_examples(dataset, 50 * CONTROLS, rng, shape=points.shape[1:])
            if sample.stored.dtype == np.uint8 and points.max() < LEVELS / 10:
                sample = sample.in_range(ValueRange.infer(points))  # 8-bit files, for a model that takes less
            controls = pick_controls(sample)
        # The two lists are sorted by their draws. An early stop needs an order that ignores those.
        order = np.argsort([hashlib.sha256(point.tobytes()).hexdigest() for point in points])
        return cls(points[order], labels[order], controls.value_range, controls.stored, controls.labels)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Key:
        """Read a key file of any version.

        Args:
            path: A file that `save` wrote.

        Returns:
            The key.

        Raises:
            InputError: The file is missing, damaged, or from a later release.
        """
        fields, fingerprint = read_key_fields(path)
        key = cls(**fields)
        if key.fingerprint != fingerprint:
            raise InputError(f"{path} is damaged: its contents do not match its fingerprint.")
        return key

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read.

        Args:
            path: A new file.

        Raises:
            InputError: It exists already. A key never replaces a file.
        """
        write_key_fields(path, vars(self), self.fingerprint)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Key({len(self)} points, fingerprint {self.fingerprint[:16]})"

    def inputs(self, which: slice = slice(None)) -> np.ndarray:
        """The points as the owner's model takes them.

        Args:
            which: A part of them.

        Returns:
            A float32 batch.
        """
        return self.value_range.decode(self.stored[which])

    def control_inputs(self, which: slice = slice(None)) -> np.ndarray:
        """The control examples as the owner's model takes them.

        Args:
            which: A part of them. Any first part is spread evenly over the classes.

        Returns:
            A float32 batch.
        """
        return self.value_range.decode(self.control_codes[which])

    @property
    def pictures(self) -> bool:
        """Whether the points are pictures. Those of a table or a spectrogram must be sent as they are."""
        return is_picture_shape(self.stored.shape[1:]) and (
            self.stored.dtype == np.uint8 or self.pairs is None
        )

    @cached_property
    def _commitment(self) -> bytes:
        fields: list[object] = [list(self.stored.shape), self.licensee]
        if self.version > 1:
            fields += [self.stored.dtype.name, self.control_codes.dtype.name, self.class_names]
        header = json.dumps(fields, separators=(",", ":"))
        classes = [self.control_labels, np.zeros(0) if self.pairs is None else self.pairs]
        parts = [self.salt, header.encode(), self.stored.tobytes(), self.control_codes.tobytes()]
        parts += [bound.astype("<f4").tobytes() for bound in self.value_range.bounds]
        return digest("commitment", parts + [numbers.astype("<i8").tobytes() for numbers in classes])

    @cached_property
    def fingerprint(self) -> str:
        """Safe to publish, which dates the key. Neither points nor labels can be worked out from it."""
        return digest("fingerprint", [self._commitment, self.labels.astype("<i8").tobytes()]).hex()

    def check_draw(self) -> bool:
        """Recompute the labels from the key's hash.

        Returns:
            Whether the labels are known to be fair coins. They are not for a key of plain pairs.

        Raises:
            InputError: The key claims drawn labels, and they are not those that its hash gives.
        """
        if self.pairs is None:
            return False
        # From a fresh copy, since the arrays may have been written to after the hash was cached.
        expected = draw_labels(replace(self)._commitment, self.pairs)
        if (self.pairs[:, 0] == self.pairs[:, 1]).any() or not np.array_equal(self.labels, expected):
            raise InputError(
                "The key's labels are not the draws that its hash gives: it was altered or forged."
            )
        return True


def pick_controls(examples: Examples, wrong: np.ndarray | None = None) -> Examples:
    """Typical examples of each class in turn, passing over those that the model gets `wrong`.

    The easiest ones would not do: a model that is fed in the wrong range still gets them right.
    """
    classes = len(np.unique(examples.labels))
    count = min(classes * max(1, _STORED_CONTROLS // classes), max(classes, len(examples) // 4))
    wrong = np.zeros(len(examples), bool) if wrong is None else wrong
    # A rare class may run out of right examples. It then has fewer controls, but always one.
    usable = np.union1d(np.flatnonzero(~wrong), spread_over_classes(wrong, examples.labels, classes))
    controls = examples[usable[spread_over_classes(usable, examples.labels[usable], count)]]
    return replace(controls, stored=controls.for_key(controls.inputs()))


def _distinct_pairs(key_set: Source) -> tuple[np.ndarray, np.ndarray]:
    from stitchmark.data import open_source

    if isinstance(key_set, tuple) and all(_is_pair_list(part) for part in key_set):
        key_set = [pair for part in key_set for pair in part]
    batches = list(open_source(key_set, batch_size=250).take(MAX_POINTS // 250 + 1).as_numpy_iterator())
    points, labels = (np.concatenate(column) for column in zip(*batches, strict=True))
    if len(points) > MAX_POINTS:
        raise InputError(
            f"A key set has at most {MAX_POINTS:,} points. Is this one endless? Drop `.repeat()`."
        )
    if labels.min() < 0:
        raise InputError("The key set has no labels. Give (point, label) pairs.")
    points = points.astype(np.float32)
    first = first_of_each(points)
    if (labels != labels[first]).any():
        raise InputError("The key set holds the same point twice, with different labels.")
    return points[np.unique(first)], labels[np.unique(first)]


def _is_pair_list(part: Sequence[object]) -> bool:
    return isinstance(part, list) and all(isinstance(pair, tuple) for pair in part)
