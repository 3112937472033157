"""The networks that a cloak misleads. Any differentiable function of an image can be one."""

import os
from collections.abc import Callable

import numpy as np
from keras import ops

from cloak.families import FAMILIES, LARGE
from cloak.networks import autodiff, autoencoder
from cloak.networks.autodiff import Tensor
from cloak.networks.features import CONTENT_LAYER, FeatureNetwork, feature_network
from cloak.networks.pupil import pupil_encoder
from cloak.networks.thin import thin_encoder
from stitchmark.errors import InputError
from stitchmark.networks.once import once
from stitchmark.networks.weights import Checkpoint

type Network = Callable[[Tensor], Tensor]

# A pupil is far cheaper than a thin copy, but one of Stable Diffusion's encoder often falls short.
_SKETCHES = {"sd": thin_encoder, "sdxl": pupil_encoder}


class Encoder:
    """A network to mislead. Make one and keep it: it is traced on first use, for images of every size.

    Args:
        name: What its effect is listed under.
        network: From (1, H, W, 3) float32 RGB in 0..1, with sides a multiple of 8, to a float32 tensor.
        weight: Its share of the loss. Gradients are brought to one size before they are weighted.
        sketch: A cheaper likeness of it, for an effort's `sketch_steps`.
        scale: The size at which it sees works, as a multiple of the trainer's side: 2 for 1,024 px.
        local: True if its code is a map, (1, h, w, C), in which each place describes that part of the
            image. It is then run on tiles, which takes less memory and lets a sample stand for the whole.

    Raises:
        InputError: `weight` or `scale` is out of range.

    Example:
        >>> import keras
        >>> colours = cloak.Encoder("colours", keras.layers.AveragePooling2D(8))
        >>> colours.encode(np.zeros((64, 64, 3), np.float32)).shape
        (1, 8, 8, 3)
    """

    def __init__(
        self,
        name: str,
        network: Network,
        weight: float = 1,
        sketch: Network | None = None,
        *,
        scale: int = 1,
        local: bool = False,
    ) -> None:
        if not 0 < weight < np.inf:
            raise InputError(f"An encoder's weight must be above 0, but {name} has {weight}.")
        if scale not in (1, LARGE):
            raise InputError(f"An encoder's scale is 1 or {LARGE}, but {name} has {scale}.")
        self.name, self.weight, self.scale, self.local = name, weight, scale, local
        self.sketch: Encoder = self if sketch is None else Encoder(name, sketch, weight, scale=scale)
        self._encode = autodiff.traced(lambda images: network(images))
        self._gradient = autodiff.traced_gradient(lambda images, goal: ops.sum((network(images) - goal) ** 2))

    def encode(self, image: np.ndarray) -> np.ndarray:
        """Run the network.

        Args:
            image: float32 H×W×3 in 0..1.

        Returns:
            Its code.
        """
        return self._finite(self._encode(image[None]))

    def gradient(self, image: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Differentiate the squared distance from an image's code to another.

        Args:
            image: float32 H×W×3 in 0..1.
            goal: The other code.

        Returns:
            The slope, H×W×3.
        """
        if (slope := self._gradient(image[None], goal)[1]) is None:
            raise InputError(f"An encoder must be differentiable, but {self.name} gives no gradient.")
        return self._finite(slope)[0]

    def _finite(self, values: Tensor) -> np.ndarray:
        if not np.isfinite(array := ops.convert_to_numpy(values)).all():
            raise InputError(f"An encoder must give finite numbers, but {self.name} gave NaN or infinity.")
        return array


def checkpoint(name: str) -> Checkpoint:
    """Of "sd", "sdxl", `OWNER/NAME` or `OWNER/NAME/FOLDER`."""
    if name in FAMILIES:
        return autoencoder.CHECKPOINTS[name]
    owner, repository, *folders = name.split("/")
    return Checkpoint(f"{owner}/{repository}", "/".join([*folders, autoencoder.FILENAME]))


@once
def _autoencoder(name: str) -> Encoder:
    return Encoder(
        name,
        autoencoder.encoder(checkpoint(name)),
        sketch=_SKETCHES[name]() if name in _SKETCHES else None,
        scale=1 if name == "sd" else LARGE,
        # Tiles hide a fifth of the effect on Stable Diffusion, and at its size the whole is affordable.
        local=name != "sd",
    )


@once
def _vgg(network: FeatureNetwork) -> Encoder:
    # Half size is the scale of the style transfer, and near the 224 px that VGG was trained on.
    return Encoder("vgg", lambda images: network(ops.average_pool(images, 2, 2))[CONTENT_LAYER], 0.25)


def resolve(encoder: str | Encoder, vgg19: str | os.PathLike[str] | None = None) -> Encoder:
    match encoder:
        case Encoder():
            return encoder
        case "vgg":
            return _vgg(feature_network(vgg19))
        case str():
            return _autoencoder(encoder)
    raise InputError(f"An encoder is a name or a cloak.Encoder, but got {encoder!r}.")
