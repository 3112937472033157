"""The label draw: independent fair coins that anyone with the key can recompute and nobody can choose."""

import hashlib
import secrets
from collections.abc import Iterable

import numpy as np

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
