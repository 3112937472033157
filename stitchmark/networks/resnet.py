"""ResNet-18 (He, Zhang, Ren and Sun, 2016), with timm's ImageNet weights (Wightman et al., 2021)."""

from collections.abc import Sequence
from functools import partial

import keras
import numpy as np
from keras import layers

from stitchmark.errors import InputError
from stitchmark.networks import imagenet
from stitchmark.networks.once import once
from stitchmark.networks.weights import Checkpoint, Tensors, keras_layout

CHECKPOINT = Checkpoint("timm/resnet18.a1_in1k")
IMAGENET_CLASSES = 1000
EPSILON = 1e-5

Shape = Sequence[int | None]


def resnet18(
    classes: int = IMAGENET_CLASSES, *, pretrained: bool = True, input_shape: Shape = (None, None, 3)
) -> keras.Model:
    """Build a trainable ResNet-18 of built-in layers: float32 RGB 0..1 of any size in, logits out.

    With `pretrained` and other than 1,000 classes, the head alone starts from random weights.
    """
    if len(input_shape) != 3 or input_shape[-1] != 3:
        raise InputError(f"ResNet-18 takes RGB images, (height, width, 3), but got shape {input_shape}.")
    return _build(classes, input_shape, CHECKPOINT.load() if pretrained else None, fold=False)


def blank_resnet18(classes: int, input_shape: Shape) -> keras.Model:
    """The network with kernels of zeros, which are quicker to make than random ones. Load weights into it."""
    return _build(classes, input_shape, {}, fold=False)


@once
def frozen_resnet18(dtype: str = "float32", /) -> keras.Model:
    """The pretrained network with batch norm folded into the convolutions, shared by all callers."""
    model = _build(IMAGENET_CLASSES, (None, None, 3), CHECKPOINT.load(), fold=True, dtype=dtype)
    model.trainable = False
    return model


def _build(
    classes: int, input_shape: Shape, tensors: Tensors | None, *, fold: bool, dtype: str | None = None
) -> keras.Model:
    relu = partial(layers.ReLU, dtype=dtype)

    def unit(
        x: keras.KerasTensor, filters: int, size: int, stride: int, conv: str, norm: str
    ) -> keras.KerasTensor:
        # With a stride, TensorFlow's "same" pads one side more than the other, and PyTorch does not.
        if stride > 1 and size > 1:
            x = layers.ZeroPadding2D(size // 2, dtype=dtype)(x)
        convolution = layers.Conv2D(
            filters,
            size,
            stride,
            "same" if stride == 1 else "valid",
            use_bias=fold,
            kernel_initializer="he_normal" if tensors is None else "zeros",
            dtype=dtype,
            name=conv.replace(".", "_"),
        )
        x = convolution(x)
        if not fold:
            batch_norm = layers.BatchNormalization(momentum=0.9, epsilon=EPSILON, name=norm.replace(".", "_"))
            x = batch_norm(x)
        if tensors:
            kernel = keras_layout(tensors[f"{conv}.weight"])
            gamma, beta, mean, variance = (
                tensors[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
            )
            if fold:
                scale = gamma / np.sqrt(variance + EPSILON)
                convolution.set_weights([kernel * scale, beta - mean * scale])
            else:
                convolution.set_weights([kernel])
                batch_norm.set_weights([gamma, beta, mean, variance])
        return x

    images = keras.Input(input_shape, name="images")
    x = relu()(unit(imagenet.normalisation()(images), 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2, dtype=dtype)(layers.ZeroPadding2D(1, dtype=dtype)(x))
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        for block in range(2):
            at = f"layer{stage}.{block}"
            stride = 2 if stage > 1 and block == 0 else 1
            y = relu()(unit(x, filters, 3, stride, f"{at}.conv1", f"{at}.bn1"))
            y = unit(y, filters, 3, 1, f"{at}.conv2", f"{at}.bn2")
            if stride > 1:
                x = unit(x, filters, 1, stride, f"{at}.downsample.0", f"{at}.downsample.1")
            x = relu()(layers.Add(dtype=dtype)([x, y]))
    head = layers.Dense(classes, name="logits")
    logits = head(layers.GlobalAveragePooling2D(name="pool")(x))
    if tensors and classes == IMAGENET_CLASSES:
        head.set_weights([keras_layout(tensors["fc.weight"]), tensors["fc.bias"]])
    return keras.Model(images, logits, name="resnet18")
