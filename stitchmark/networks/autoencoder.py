"""Stable Diffusion's autoencoder (Rombach et al., 2022), with the weights of `sd-vae-ft-mse`."""

from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

from stitchmark.networks.groupnorm import FrozenGroupNorm
from stitchmark.networks.weights import Checkpoint, Tensors, keras_layout

CHECKPOINT = Checkpoint("stabilityai/sd-vae-ft-mse", "diffusion_pytorch_model.safetensors")
CELL = 8  # Pixels along one side of a latent.
LATENT_SCALE = 0.18215  # Gives the diffusion model latents of about unit variance.

type X = keras.KerasTensor
Factors = list[tuple[np.ndarray, np.ndarray | None]]
Factorise = Callable[[str, np.ndarray, np.ndarray], Factors]


def _whole(name: str, kernel: np.ndarray, bias: np.ndarray) -> Factors:
    return [(kernel, bias)]


class _Builder:
    """The blocks that both halves are made of. Each is named by its place in diffusers' checkpoint."""

    def __init__(self, tensors: Tensors, dtype: str, factorise: Factorise = _whole) -> None:
        self.tensors, self.dtype, self.factorise = tensors, dtype, factorise

    def conv(self, x: X, at: str, stride: int = 1) -> X:
        whole = keras_layout(self.tensors[f"{at}.weight"])
        whole = whole if whole.ndim == 4 else whole[None, None]
        for index, (kernel, bias) in enumerate(self.factorise(at, whole, self.tensors[f"{at}.bias"])):
            size, filters = len(kernel), kernel.shape[-1]
            # On even sides, "same" with a stride pads the right and the bottom alone, as diffusers does.
            layer = layers.Conv2D(
                filters,
                size,
                stride if size > 1 else 1,
                "same",
                use_bias=bias is not None,
                kernel_initializer="zeros",
                dtype=self.dtype,
                name=f"{at}.{index}",
            )
            x = layer(x)
            layer.set_weights([kernel] if bias is None else [kernel, bias])
        return x

    def norm(self, x: X, at: str, *, silu: bool = True) -> X:
        gamma, beta = self.tensors[f"{at}.weight"], self.tensors[f"{at}.bias"]
        return FrozenGroupNorm(gamma, beta, silu=silu, dtype=self.dtype)(x)

    def residual(self, x: X, at: str) -> X:
        y = self.conv(self.norm(x, f"{at}.norm1"), f"{at}.conv1")
        y = self.conv(self.norm(y, f"{at}.norm2"), f"{at}.conv2")
        return y + (x if x.shape[-1] == y.shape[-1] else self.conv(x, f"{at}.conv_shortcut"))

    def middle(self, x: X, at: str) -> X:
        x = self.residual(x, f"{at}.resnets.0")
        y = self.norm(x, f"{at}.attentions.0.group_norm", silu=False)
        parts = [self.conv(y, f"{at}.attentions.0.{part}") for part in ("query", "key", "value")]
        x += self.conv(_Attention(dtype=self.dtype)(parts), f"{at}.attentions.0.proj_attn")
        return self.residual(x, f"{at}.resnets.1")


class _Attention(layers.Layer):
    """One head over all positions of (N, H, W, C) queries, keys and values."""

    def compute_output_shape(self, shapes: list[tuple[int | None, ...]]) -> tuple[int | None, ...]:
        return shapes[0]

    def call(self, parts: list[X]) -> X:
        shape, channels = ops.shape(parts[0]), parts[0].shape[-1]
        query, key, value = (ops.reshape(part, (shape[0], -1, channels)) for part in parts)
        scores = ops.matmul(query * channels**-0.5, ops.swapaxes(key, 1, 2))
        weights = ops.cast(ops.softmax(ops.cast(scores, "float32")), value.dtype)
        return ops.reshape(ops.matmul(weights, value), shape)


def encoder(dtype: str = "float32", factorise: Factorise = _whole) -> keras.Model:
    """Build the frozen encoder: float32 RGB 0..1, sides a multiple of 8, to the scaled mean latent.

    Args:
        dtype: The arithmetic inside, "float32" or "bfloat16".
        factorise: Given a convolution's name, kernel and bias, the chain of convolutions to run in its place.
    """
    tensors = {**CHECKPOINT.load(prefix="encoder."), **CHECKPOINT.load(prefix="quant_conv.")}
    build = _Builder(tensors, dtype, factorise)
    images = keras.Input((None, None, 3), name="images")
    x = build.conv(2 * images - 1, "encoder.conv_in")
    for level in range(4):
        for block in range(2):
            x = build.residual(x, f"encoder.down_blocks.{level}.resnets.{block}")
        if level < 3:
            x = build.conv(x, f"encoder.down_blocks.{level}.downsamplers.0.conv", stride=2)
    x = build.norm(build.middle(x, "encoder.mid_block"), "encoder.conv_norm_out")
    moments = build.conv(build.conv(x, "encoder.conv_out"), "quant_conv")
    model = keras.Model(images, ops.cast(moments[..., :4], "float32") * LATENT_SCALE, name="sd_encoder")
    model.trainable = False
    return model


def decoder(dtype: str = "float32") -> keras.Model:
    """Build the frozen decoder: a scaled latent to float32 RGB, about 0..1 and not clipped."""
    build = _Builder(
        {**CHECKPOINT.load(prefix="decoder."), **CHECKPOINT.load(prefix="post_quant_conv.")}, dtype
    )
    latents = keras.Input((None, None, 4), name="latents")
    x = build.conv(build.conv(latents / LATENT_SCALE, "post_quant_conv"), "decoder.conv_in")
    x = build.middle(x, "decoder.mid_block")
    for level in range(4):
        for block in range(3):
            x = build.residual(x, f"decoder.up_blocks.{level}.resnets.{block}")
        if level < 3:
            x = build.conv(
                layers.UpSampling2D(dtype=dtype)(x), f"decoder.up_blocks.{level}.upsamplers.0.conv"
            )
    x = build.conv(build.norm(x, "decoder.conv_norm_out"), "decoder.conv_out")
    model = keras.Model(latents, (ops.cast(x, "float32") + 1) / 2, name="sd_decoder")
    model.trainable = False
    return model
