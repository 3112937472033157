"""Everything that a verdict rests on: the settings, and the suspect's answers."""

from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator

from frontier.key import Key
from frontier.suspects import Suspect
from frontier.suspects.endpoint import Rejected
from frontier.suspects.inputs import ChannelOrder, Convention
from stitchmark.errors import InputError
from stitchmark.value_range import ValueRange
from stitchmark.versioned import Versioned

_CHUNK = 256


def _array(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if (array.ndim, array.dtype.kind) not in [(1, "i"), (1, "U"), (2, "f")]:
        raise ValueError("answers are class indices, names or embeddings")
    return array.astype(np.float32) if array.ndim == 2 else array


type Answers = Annotated[np.ndarray, PlainValidator(_array), PlainSerializer(np.ndarray.tolist)]


class Settings(BaseModel):
    """The arguments of `verify`, but for the suspect and the keys."""

    threshold: Annotated[float, Field(gt=0, lt=1)]
    early_stop: bool
    third_party: bool
    label_map: Literal["auto"] | dict[str, int] | None
    embeddings: bool | None
    input_range: ValueRange | None
    channel_order: ChannelOrder | None
    input_size: tuple[int, int] | None
    output: str | None
    upload: str | None


class SuspectIdentity(BaseModel):
    description: str
    address: str | None
    sha256: str | None


class KeyRecord(BaseModel):
    """What the suspect said about one key.

    Attributes:
        conventions: The ways to send images that were open. Other fields refer to them by position.
        first: The first of them that the suspect accepts.
        rejected: The suspect's error, for each convention whose controls it could not work with.
        embeddings: Its output was read as embeddings.
        two_scores: It scores the key's two classes, so that it can be read at a threshold of its own.
        classes, outputs: As the `Suspect` has them.
        answers: By "CONVENTION/PART/FORM", the answers to the first so many inputs of that part.
    """

    fingerprint: str
    conventions: Annotated[list[Convention], Field(min_length=1)]
    first: Annotated[int, Field(ge=0)] = 0
    rejected: dict[int, str] = {}
    embeddings: bool = False
    two_scores: bool = False
    classes: int | None = None
    outputs: Annotated[int, Field(ge=1)] = 1
    queries: int = 0
    answers: dict[str, Answers] = {}


class Transcript(Versioned):
    format: str = "stitchmark-transcript"
    version: int = 1
    release: str
    checked_at: datetime
    suspect: SuspectIdentity
    settings: Settings
    records: Annotated[list[KeyRecord], Field(min_length=1)]


class Recorder:
    """Asks a suspect about a key's inputs, each at most once. Without a suspect, it replays the record."""

    def __init__(self, key: Key, record: KeyRecord, suspect: Suspect | None = None) -> None:
        self.key, self.record, self._suspect = key, record, suspect

    def answers(
        self, convention: int, part: Literal["controls", "points"], count: int, leads: bool = False
    ) -> np.ndarray:
        """The answers to the first `count` of the key's controls or points, or to all if there are fewer."""
        record, suspect = self.record, self._suspect
        count = min(count, len(self.key.control_labels if part == "controls" else self.key))
        form = "leads" if leads else "embeddings" if record.embeddings else "labels"
        name = f"{convention}/{part}/{form}"
        known = record.answers.get(name, np.zeros(0, np.int64))
        if len(known) >= count:
            return known[:count]
        if convention in record.rejected:
            raise Rejected(record.rejected[convention])
        if suspect is None:
            raise InputError("The transcript lacks answers that its verdict needs: it was altered.")

        read = self.key.control_inputs if part == "controls" else self.key.inputs
        ask = {"leads": suspect.leads, "embeddings": suspect.embed, "labels": suspect.ask}[form]
        before = suspect.queries
        bounds, parts = self.key.value_range.bounds, [known] if len(known) else []
        try:
            for start in range(len(known), count, _CHUNK):
                inputs = read(slice(start, min(start + _CHUNK, count)))
                parts.append(ask(inputs, bounds, record.conventions[convention]))
        except Rejected as error:
            record.rejected[convention] = str(error)
            raise
        finally:
            record.queries += suspect.queries - before
        record.classes, record.outputs = suspect.classes, suspect.outputs
        record.answers[name] = np.concatenate(parts)
        return record.answers[name]
