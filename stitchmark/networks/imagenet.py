"""The input scaling that torchvision's and timm's ImageNet networks were trained with."""

import keras

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def normalisation() -> keras.layers.Layer:
    """A layer from RGB 0..1 to `(x - MEAN) / STD`."""
    return keras.layers.Rescaling(
        [1 / std for std in STD], [-mean / std for mean, std in zip(MEAN, STD, strict=True)], name="normalise"
    )
