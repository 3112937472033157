"""Proof that these very pixels are what `protect` saved, cloak included. Part of the stored format.

A mark survives edits that remove a cloak, and anyone can copy a tag, so neither is such a proof. The seal is
a keyed digest of the pixels. It is stored as `xmpMM:InstanceID`, where editors put a random UUID at every
save, so it does not tell a scraper which files to clean.
"""

import hashlib
import uuid

import numpy as np

from stitchmark.secret import Secret, SecretKey


def _seal(shape: tuple[int, ...], digest: str, key: SecretKey) -> str:
    keyed = key.derive(f"protect/1/seal/{'x'.join(map(str, shape))}/{digest}")
    return f"xmp.iid:{uuid.UUID(bytes=keyed[:16], version=4)}"


def seal(pixels: np.ndarray, secret: Secret) -> str:
    return _seal(pixels.shape, hashlib.sha256(pixels.data).hexdigest(), secret.current)


def is_sealed(pixels: np.ndarray, instance_id: str | None, secret: Secret) -> bool:
    """Whether these are the very pixels that `apply_file` cloaked and saved.

    Args:
        pixels: From `stitchmark.imagefile.read_pixels`.
        instance_id: The file's `xmpMM:InstanceID`, from `stitchmark.imagefile.read_tags`.
        secret: The secret that it was protected with. Each of its keys is tried.

    Returns:
        False after any edit, and for a file that was only marked or tagged.
    """
    if not instance_id:
        return False
    digest = hashlib.sha256(pixels.data).hexdigest()
    return any(instance_id == _seal(pixels.shape, digest, key) for key in secret.keys)
