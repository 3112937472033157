"""A sketch of an encoder: a small network that was taught its latents, and costs about a fiftieth as much.

Steps take their gradients from it. No evidence is measured on it. training/cloak_sketch fits the weights.
"""

from importlib import resources

import keras
import safetensors.numpy
from keras import layers, ops

type X = keras.KerasTensor

_PATCH = 4


def _planes(colour: X, detail: X) -> tuple[X, X, X]:
    """Both at unit strength, and what group normalisation tells the real encoder about the whole picture."""
    contrast = ops.sqrt(ops.mean(ops.square(detail), (1, 2, 3), keepdims=True) + 1e-4)
    mean = ops.mean(colour, (1, 2), keepdims=True)
    spread = ops.sqrt(ops.var(colour, (1, 2, 3), keepdims=True) + 1e-2)
    overall = ops.concatenate([mean, 0.5 * ops.log(contrast / 0.08), ops.log(spread / 0.4)], -1)
    return (colour - mean) / spread, detail / contrast, overall * ops.ones_like(colour[..., :1])


def _pixels(images: X) -> X:
    """16 planes at full size. Stable Diffusion's encoder makes much of the finest detail."""
    colour, ones = 2 * images - 1, ops.ones_like(images[..., :1])
    relative, detail, overall = _planes(colour, colour - ops.average_pool(colour, 5, 1, "same"))
    return ops.concatenate([colour, 0.5 * relative, 0.7 * detail, overall, ones, 0 * ones], -1)


def _patches(images: X) -> X:
    """59 planes at a quarter of the size. That halves the cost, and SDXL sees four times as many pixels."""
    colour = ops.average_pool(2 * images - 1, _PATCH, _PATCH)
    detail = ops.space_to_depth(2 * images - 1, _PATCH) - ops.tile(colour, (1, 1, 1, _PATCH**2))
    return ops.concatenate([2 * colour, *_planes(colour, detail)], -1)


# What each is shown and in how many planes; and each level's stride, width and number of blocks.
_DESIGNS = {
    "sd": (_pixels, 16, [(2, 32, 2), (2, 64, 2), (2, 96, 3)]),
    "sdxl": (_patches, 59, [(1, 64, 2), (2, 96, 3)]),
}


class _Convolution(layers.Layer):
    """Its kernel is kept as a matrix, which is what the optimiser that fits it works on."""

    def __init__(self, name: str, filters: int, side: int, stride: int = 1, gain: float = 1) -> None:
        super().__init__(name=name)
        self.filters, self.side, self.stride, self.gain = filters, side, stride, gain

    def build(self, shape: tuple[int, ...]) -> None:
        start = keras.initializers.VarianceScaling(self.gain**2)
        self.kernel = self.add_weight((self.side**2 * shape[-1], self.filters), start, name="kernel")
        self.bias = self.add_weight((self.filters,), "zeros", name="bias")

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], None, None, self.filters

    def call(self, maps: X) -> X:
        kernel = ops.reshape(self.kernel, (self.side, self.side, -1, self.filters))
        return ops.conv(maps, kernel, self.stride, "same") + self.bias


def _block(x: X, name: str) -> X:
    """Normalised place by place and gated, since the real encoder makes much of faint texture."""
    width = x.shape[-1]
    normal = x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + 1e-2)
    value, gate = (_Convolution(f"{name}-{part}", width, 3)(normal) for part in ("value", "gate"))
    return x + _Convolution(f"{name}-mix", width, 1, gain=0.5)(value * ops.silu(gate))


def untaught(name: str) -> keras.Model:
    """From RGB in 0..1 to the latent over its usual size, and to inner maps at 1/4 and 1/8 of the size."""
    (shown, planes, levels), images = _DESIGNS[name], keras.Input((None, None, 3))
    x, inner = layers.Lambda(shown, (None, None, planes))(images), []
    for level, (stride, width, blocks) in enumerate(levels):
        x = _Convolution(f"down-{level}", width, 3, stride)(x)
        for block in range(blocks):
            x = _block(x, f"block-{level}-{block}")
            if block == 0:
                inner.append(x)
    return keras.Model(images, [_Convolution("latent", 4, 3, gain=0.1)(x), *inner[-2:]])


def taught(name: str) -> keras.Model:
    """The sketch of "sd" or "sdxl"."""
    stored = safetensors.numpy.load(resources.files(__package__).joinpath(f"{name}.safetensors").read_bytes())
    network = untaught(name)
    network.set_weights([stored[weight.path] for weight in network.weights])
    return keras.Model(network.input, network.output[0])
