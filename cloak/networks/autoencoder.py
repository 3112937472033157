"""Stable Diffusion's autoencoder (Rombach et al., 2022), for any checkpoint of diffusers' `AutoencoderKL`.

It runs in float32 on every machine: in bfloat16, SDXL's latent is off by 15%.
"""

import itertools
from collections.abc import Callable, Iterator

import keras
import numpy as np
from keras import layers, ops

from cloak.networks.groupnorm import FrozenGroupNorm
from stitchmark.networks.weights import Checkpoint, Tensors, keras_layout
from stitchmark.networks.winograd import FrozenConvolution

FILENAME = "diffusion_pytorch_model.safetensors"
CHECKPOINTS = {
    "sd": Checkpoint("stabilityai/sd-vae-ft-mse", FILENAME),
    "sdxl": Checkpoint("stabilityai/sdxl-vae", FILENAME),
}
CELL = 8  # Pixels along one side of a latent.
# diffusers has renamed the parts of its attention, and checkpoints of both kinds are about.
_ATTENTION_NAMES = ("query", "key", "value", "proj_attn"), ("to_q", "to_k", "to_v", "to_out.0")

type X = keras.KerasTensor
type Factors = list[tuple[np.ndarray, np.ndarray | None]]
type Factorise = Callable[[str, np.ndarray, np.ndarray], Factors]


def _whole(name: str, kernel: np.ndarray, bias: np.ndarray) -> Factors:
    return [(kernel, bias)]


class _Attention(layers.Layer):
    """One head over all positions of (N, H, W, C) queries, keys and values."""

    def compute_output_shape(self, shapes: list[tuple[int | None, ...]]) -> tuple[int | None, ...]:
        return shapes[0]

    def call(self, parts: list[X]) -> X:
        shape, channels = ops.shape(parts[0]), parts[0].shape[-1]
        query, key, value = (ops.reshape(part, (shape[0], -1, channels)) for part in parts)
        scores = ops.matmul(query * channels**-0.5, ops.swapaxes(key, 1, 2))
        return ops.reshape(ops.matmul(ops.softmax(scores), value), shape)


class _Builder:
    """The blocks that both halves are made of. Each is named by its place in diffusers' checkpoint."""

    def __init__(self, tensors: Tensors, factorise: Factorise = _whole) -> None:
        self.tensors, self.factorise = tensors, factorise

    def has(self, at: str) -> bool:
        return any(name.startswith(f"{at}.") for name in self.tensors)

    def numbered(self, at: str) -> Iterator[str]:
        return itertools.takewhile(self.has, (f"{at}.{index}" for index in itertools.count()))

    def conv(self, x: X, at: str, stride: int = 1) -> X:
        kernel, bias = keras_layout(self.tensors[f"{at}.weight"]), self.tensors[f"{at}.bias"]
        for index, factor in enumerate(
            self.factorise(at, kernel if kernel.ndim == 4 else kernel[None, None], bias)
        ):
            # On even sides, "same" with a stride pads the right and the bottom alone, as diffusers does.
            x = FrozenConvolution(*factor, stride, name=f"{at}.{index}".replace(".", "-"))(x)
        return x

    def norm(self, x: X, at: str, *, silu: bool = True) -> X:
        return FrozenGroupNorm(self.tensors[f"{at}.weight"], self.tensors[f"{at}.bias"], silu=silu)(x)

    def residual(self, x: X, at: str) -> X:
        y = self.conv(self.norm(x, f"{at}.norm1"), f"{at}.conv1")
        y = self.conv(self.norm(y, f"{at}.norm2"), f"{at}.conv2")
        return y + (x if x.shape[-1] == y.shape[-1] else self.conv(x, f"{at}.conv_shortcut"))

    def middle(self, x: X, at: str) -> X:
        x, attention = self.residual(x, f"{at}.resnets.0"), f"{at}.attentions.0"
        *inputs, output = _ATTENTION_NAMES[self.has(f"{attention}.to_q")]
        y = self.norm(x, f"{attention}.group_norm", silu=False)
        y = _Attention()([self.conv(y, f"{attention}.{part}") for part in inputs])
        return self.residual(x + self.conv(y, f"{attention}.{output}"), f"{at}.resnets.1")

    def end(self, x: X, half: str) -> X:
        return self.conv(self.norm(x, f"{half}.conv_norm_out"), f"{half}.conv_out")


def encoder(checkpoint: Checkpoint, factorise: Factorise = _whole) -> keras.Model:
    """Build the frozen encoder: float32 RGB 0..1, sides a multiple of 8, to the mean latent, unscaled.

    Args:
        checkpoint: Its tensors decide the depth, the widths and the number of latent channels.
        factorise: Given a convolution's name, kernel and bias, the chain of convolutions to run in its place.
    """
    tensors = checkpoint.load(prefix="encoder.")
    tensors.update(checkpoint.load(prefix="quant_conv."))  # type: ignore[attr-defined]
    build = _Builder(tensors, factorise)
    images = keras.Input((None, None, 3), name="images")
    x = build.conv(2 * images - 1, "encoder.conv_in")
    for level in build.numbered("encoder.down_blocks"):
        for block in build.numbered(f"{level}.resnets"):
            x = build.residual(x, block)
        if build.has(f"{level}.downsamplers"):
            x = build.conv(x, f"{level}.downsamplers.0.conv", stride=2)
    moments = build.end(build.middle(x, "encoder.mid_block"), "encoder")
    if build.has("quant_conv"):
        moments = build.conv(moments, "quant_conv")
    model = keras.Model(images, moments[..., : moments.shape[-1] // 2])
    model.trainable = False
    return model


def decoder(checkpoint: Checkpoint) -> keras.Model:
    """Build the frozen decoder: a latent to float32 RGB, about 0..1 and not clipped."""
    tensors = {**checkpoint.load(prefix="decoder."), **checkpoint.load(prefix="post_quant_conv.")}
    build = _Builder(tensors)
    x = latents = keras.Input((None, None, tensors["decoder.conv_in.weight"].shape[1]), name="latents")
    if build.has("post_quant_conv"):
        x = build.conv(x, "post_quant_conv")
    x = build.middle(build.conv(x, "decoder.conv_in"), "decoder.mid_block")
    for level in build.numbered("decoder.up_blocks"):
        for block in build.numbered(f"{level}.resnets"):
            x = build.residual(x, block)
        if build.has(f"{level}.upsamplers"):
            x = build.conv(layers.UpSampling2D()(x), f"{level}.upsamplers.0.conv")
    model = keras.Model(latents, (build.end(x, "decoder") + 1) / 2)
    model.trainable = False
    return model
