"""Stable Diffusion's autoencoder (Rombach et al., 2022), for any checkpoint of diffusers' `AutoencoderKL`."""

import itertools
from collections.abc import Callable, Iterator

import keras
import numpy as np
from keras import layers, ops

from stitchmark.networks.weights import Checkpoint, Tensors, keras_layout

FILENAME = "diffusion_pytorch_model.safetensors"
CHECKPOINTS = {
    "sd": Checkpoint("stabilityai/sd-vae-ft-mse", FILENAME),
    "sdxl": Checkpoint("stabilityai/sdxl-vae", FILENAME),
}
CELL = 8  # Pixels along one side of a latent.
GROUPS, EPSILON = 32, 1e-6
# diffusers has renamed the parts of its attention, and checkpoints of both kinds are about.
_ATTENTION_NAMES = ("query", "key", "value", "proj_attn"), ("to_q", "to_k", "to_v", "to_out.0")

type X = keras.KerasTensor
type Factors = list[tuple[np.ndarray, np.ndarray | None]]
type Factorise = Callable[[str, np.ndarray, np.ndarray], Factors]


def _whole(name: str, kernel: np.ndarray, bias: np.ndarray) -> Factors:
    return [(kernel, bias)]


class GroupNorm(layers.Layer):
    """What `GroupNormalization(32)` gives, in fewer passes: the maps only get a scale and a shift."""

    def __init__(self, gamma: np.ndarray, beta: np.ndarray, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.gamma, self.beta = gamma, beta

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape

    def call(self, maps: X) -> X:
        def group_mean(values: X) -> X:
            grouped = ops.reshape(ops.mean(values, (1, 2)), (-1, 1, 1, GROUPS, len(self.gamma) // GROUPS))
            return ops.repeat(ops.mean(grouped, -1), len(self.gamma) // GROUPS, -1)

        wide = ops.cast(maps, "float32")
        mean = group_mean(wide)
        scale = ops.multiply(ops.rsqrt(ops.relu(group_mean(wide * wide) - mean * mean) + EPSILON), self.gamma)
        return ops.cast(wide * scale + ops.subtract(self.beta, mean * scale), self.compute_dtype)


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


class _Builder:
    """The blocks that both halves are made of. Each is named by its place in diffusers' checkpoint."""

    def __init__(self, tensors: Tensors, dtype: str, factorise: Factorise = _whole) -> None:
        self.tensors, self.dtype, self.factorise = tensors, dtype, factorise

    def has(self, at: str) -> bool:
        return any(name.startswith(f"{at}.") for name in self.tensors)

    def numbered(self, at: str) -> Iterator[str]:
        return itertools.takewhile(self.has, (f"{at}.{index}" for index in itertools.count()))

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
                kernel_initializer=lambda shape, dtype, kernel=kernel: ops.cast(kernel, dtype),
                bias_initializer=lambda shape, dtype, bias=bias: ops.cast(bias, dtype),
                dtype=self.dtype,
                name=f"{at}.{index}".replace(".", "-"),
            )
            x = layer(x)
        return x

    def norm(self, x: X, at: str) -> X:
        return GroupNorm(self.tensors[f"{at}.weight"], self.tensors[f"{at}.bias"], self.dtype)(x)

    def residual(self, x: X, at: str) -> X:
        y = self.conv(ops.silu(self.norm(x, f"{at}.norm1")), f"{at}.conv1")
        y = self.conv(ops.silu(self.norm(y, f"{at}.norm2")), f"{at}.conv2")
        return y + (x if x.shape[-1] == y.shape[-1] else self.conv(x, f"{at}.conv_shortcut"))

    def middle(self, x: X, at: str) -> X:
        x, attention = self.residual(x, f"{at}.resnets.0"), f"{at}.attentions.0"
        *inputs, output = _ATTENTION_NAMES[self.has(f"{attention}.to_q")]
        y = self.norm(x, f"{attention}.group_norm")
        y = _Attention(dtype=self.dtype)([self.conv(y, f"{attention}.{part}") for part in inputs])
        return self.residual(x + self.conv(y, f"{attention}.{output}"), f"{at}.resnets.1")

    def end(self, x: X, half: str) -> X:
        return self.conv(ops.silu(self.norm(x, f"{half}.conv_norm_out")), f"{half}.conv_out")


def encoder(checkpoint: Checkpoint, dtype: str = "float32", factorise: Factorise = _whole) -> keras.Model:
    """Build the frozen encoder: float32 RGB 0..1, sides a multiple of 8, to the mean latent, unscaled.

    Args:
        checkpoint: Its tensors decide the depth, the widths and the number of latent channels.
        dtype: The arithmetic inside, "float32" or "bfloat16".
        factorise: Given a convolution's name, kernel and bias, the chain of convolutions to run in its place.
    """
    tensors = checkpoint.load(prefix="encoder.")
    tensors.update(checkpoint.load(prefix="quant_conv."))  # type: ignore[attr-defined]
    build = _Builder(tensors, dtype, factorise)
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
    model = keras.Model(images, ops.cast(moments[..., : moments.shape[-1] // 2], "float32"))
    model.trainable = False
    return model


def decoder(checkpoint: Checkpoint, dtype: str = "float32") -> keras.Model:
    """Build the frozen decoder: a latent to float32 RGB, about 0..1 and not clipped."""
    tensors = {**checkpoint.load(prefix="decoder."), **checkpoint.load(prefix="post_quant_conv.")}
    build = _Builder(tensors, dtype)
    x = latents = keras.Input((None, None, tensors["decoder.conv_in.weight"].shape[1]), name="latents")
    if build.has("post_quant_conv"):
        x = build.conv(x, "post_quant_conv")
    x = build.middle(build.conv(x, "decoder.conv_in"), "decoder.mid_block")
    for level in build.numbered("decoder.up_blocks"):
        for block in build.numbered(f"{level}.resnets"):
            x = build.residual(x, block)
        if build.has(f"{level}.upsamplers"):
            x = build.conv(layers.UpSampling2D(dtype=dtype)(x), f"{level}.upsamplers.0.conv")
    model = keras.Model(latents, (ops.cast(build.end(x, "decoder"), "float32") + 1) / 2)
    model.trainable = False
    return model
