"""The error-correcting code of the 64-bit message. Part of the format.

A codeword has a sign for each of `SLOTS` slots, and every chip of the mark carries one slot. Each 16-bit
quarter of the message has slots of its own, with a secret linear code that a Walsh–Hadamard transform decodes
exactly. The other slots are the check: signs that are unrelated between any two messages.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ganmark import backend
from ganmark.backend import Array, Backend
from ganmark.significance import log_tail
from stitchmark.errors import InputError

QUARTERS, SYMBOLS = 4, 2**16
QUARTER_SLOTS, CHECK_SLOTS = 704, 1280
SLOTS = QUARTERS * QUARTER_SLOTS + CHECK_SLOTS
WRONG_MESSAGE_RATE = 1e-9
GUESSES_A_QUARTER = 3
# Half of that chance goes to the candidate with the best value of every quarter, and half to all the others.
FIRST_TRIES, OTHER_TRIES = 2, 2 * (GUESSES_A_QUARTER**QUARTERS - 1)
PARITY = 1 - 2 * (np.bitwise_count(np.arange(SYMBOLS)) & 1).astype(np.float32)
_HADAMARD = linalg.hadamard(16, np.float32)


class Code(NamedTuple):
    """One key's code. By quarter: which bits each slot has the parity of, and a table of random symbols."""

    masks: np.ndarray
    substitutions: np.ndarray


def checked_message(message: object) -> int | None:
    if message is None:
        return None
    if isinstance(message, bool) or not isinstance(message, int | np.integer) or not 0 <= message < 2**64:
        raise InputError(
            f"A message is a whole number from 0 to {2**64 - 1} (64 bits). Received: {message!r}."
        )
    return int(message)


def quarters_of(message: int) -> np.ndarray:
    return np.frombuffer(message.to_bytes(8), ">u2").astype(np.int32)


def codeword(code: Code, quarters: Array, xp: Backend = backend) -> Array:
    """`SLOTS` signs."""
    parities = xp.take(PARITY, xp.reshape(quarters[:, None] & code.masks, (-1,)))
    return xp.concatenate([parities, _check(code, quarters[None], xp)[0]], 0)


def _check(code: Code, candidates: Array, xp: Backend = backend) -> Array:
    state = xp.take(code.substitutions[-1], np.arange(CHECK_SLOTS))[None]
    for quarter in range(QUARTERS):
        state = xp.take(code.substitutions[quarter], state ^ candidates[:, quarter, None])
    return xp.take(PARITY, state)


def walsh_hadamard(values: Array, bits: int, xp: Backend = backend) -> Array:
    """Along the last axis of N×2^bits values, for every v at once, the sum of values[m] · parity(m & v)."""
    for step in [4] * (bits // 4) + [bits % 4] * (bits % 4 > 0):
        split = xp.reshape(values, (-1, 2**step, 2 ** (bits - step)))
        values = xp.transpose(split) @ _HADAMARD[: 2**step, : 2**step]
    return xp.reshape(values, (-1, 2**bits))


def symbol_scores(code: Code, slots: Array, xp: Backend = backend) -> Array:
    """By quarter, how well each of its values matches `slots`, which is the evidence for each sign."""
    places = (code.masks + SYMBOLS * np.arange(QUARTERS, dtype=np.int32)[:, None]).ravel()
    return walsh_hadamard(xp.sum_by(places, slots[:-CHECK_SLOTS], QUARTERS * SYMBOLS), 16, xp)


def check_scores(code: Code, slots: Array, candidates: Array, xp: Backend = backend) -> Array:
    """For each row of quarters, its score in the check, in standard deviations."""
    evidence = slots[-CHECK_SLOTS:]
    return xp.total(_check(code, candidates, xp) * evidence, 1) / xp.sqrt(xp.total(evidence**2) + 1e-18)


def decode(code: Code, slots: np.ndarray) -> list[int]:
    """Every message that the check confirms, the strongest first.

    The candidates are chosen without the check's slots, whose signs are fair coins for every message that was
    not written. So a wrong one is confirmed at most `WRONG_MESSAGE_RATE` of the time, whatever the image.
    """
    scores = symbol_scores(code, slots)
    best = []
    for _ in range(GUESSES_A_QUARTER):
        best.append(scores.argmax(1))
        scores[range(QUARTERS), best[-1]] = -np.inf
    candidates = np.array(list(itertools.product(*np.transpose(best))))
    checks = check_scores(code, slots, candidates)
    confirmed = [
        index
        for index in np.argsort(-checks)
        if log_tail(checks[index], OTHER_TRIES if index else FIRST_TRIES) < math.log(WRONG_MESSAGE_RATE)
    ]
    return [int.from_bytes(candidates[index].astype(">u2").tobytes()) for index in confirmed]
