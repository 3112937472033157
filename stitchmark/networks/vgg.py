"""The convolutional part of VGG16 and VGG19 (Simonyan and Zisserman, 2015), with torchvision's weights."""

import os
from collections.abc import Sequence

import keras
from keras import layers, ops

from stitchmark.errors import InputError
from stitchmark.networks import imagenet
from stitchmark.networks.weights import Checkpoint, keras_layout
from stitchmark.networks.winograd import FrozenConvolution

CONVOLUTIONS = {16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def checkpoint(depth: int) -> Checkpoint:
    return Checkpoint(f"timm/vgg{depth}.tv_in1k")


def vgg(
    depth: int,
    outputs: Sequence[str],
    *,
    folder: str | os.PathLike[str] | None = None,
) -> keras.Model:
    """Build a frozen VGG from float32 RGB 0..1 to a dict of feature maps, each taken after its ReLU.

    Args:
        depth: 16 or 19.
        outputs: Layers, named as in `keras.applications`: "block1_conv1" and so on.
        folder: Holds timm's `model.safetensors`, in place of the hub.
    """
    if depth not in CONVOLUTIONS:
        raise InputError(f"A VGG's depth must be 16 or 19, but got {depth}.")
    tensors = checkpoint(depth).load(folder, prefix="features.")
    images = keras.Input((None, None, 3), name="images")
    x = imagenet.normalisation()(images)
    maps = {}
    position = 0  # In PyTorch's list of layers, which counts ReLUs and pools too.
    for block, count in enumerate(CONVOLUTIONS[depth], start=1):
        for index in range(1, count + 1):
            name, at = f"block{block}_conv{index}", f"features.{position}"
            kernel, bias = keras_layout(tensors[f"{at}.weight"]), tensors[f"{at}.bias"]
            x = maps[name] = ops.relu(FrozenConvolution(kernel, bias, name=name)(x))
            position += 2
        x = layers.MaxPooling2D(dtype="float32", name=f"block{block}_pool")(x)
        position += 1
    if unknown := set(outputs) - set(maps):
        raise InputError(f"VGG{depth} has no layer {sorted(unknown)}. Choose from {list(maps)}.")
    model = keras.Model(images, {name: maps[name] for name in outputs}, name=f"vgg{depth}")
    model.trainable = False
    return model
