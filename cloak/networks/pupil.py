"""A small network that was taught SDXL's latents, and costs about a hundredth as much as its encoder.

Steps take their gradients from it. No evidence is measured on it. training/cloak_pupil fits the weights.
"""

from importlib import resources

import keras
import safetensors.numpy
from keras import layers, ops

type X = keras.KerasTensor

WEIGHTS = "pupil.safetensors"
_PATCH, _PLANES = 4, 59
_LEVELS = (1, 64, 2), (2, 96, 3)  # Stride, width and number of blocks.


def _planes(images: X) -> X:
    """Each patch's colour and detail, and what group normalisation tells the real encoder about the whole."""
    colour = ops.average_pool(2 * images - 1, _PATCH, _PATCH)
    detail = ops.space_to_depth(2 * images - 1, _PATCH) - ops.tile(colour, (1, 1, 1, _PATCH**2))
    contrast = ops.sqrt(ops.mean(ops.square(detail), (1, 2, 3), keepdims=True) + 1e-4)
    mean = ops.mean(colour, (1, 2), keepdims=True)
    spread = ops.sqrt(ops.var(colour, (1, 2, 3), keepdims=True) + 1e-2)
    overall = ops.concatenate([mean, 0.5 * ops.log(contrast / 0.08), ops.log(spread / 0.4)], -1)
    overall *= ops.ones_like(colour[..., :1])
    return ops.concatenate([2 * colour, (colour - mean) / spread, detail / contrast, overall], -1)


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


def untaught() -> keras.Model:
    """From RGB in 0..1 to the latent over its usual size, and to inner maps at 1/4 and 1/8 of the size."""
    images = keras.Input((None, None, 3))
    x, inner = layers.Lambda(_planes, (None, None, _PLANES))(images), []
    for level, (stride, width, blocks) in enumerate(_LEVELS):
        x = _Convolution(f"down-{level}", width, 3, stride)(x)
        for block in range(blocks):
            x = _block(x, f"block-{level}-{block}")
            if block == 0:
                inner.append(x)
    return keras.Model(images, [_Convolution("latent", 4, 3, gain=0.1)(x), *inner])


def pupil_encoder() -> keras.Model:
    stored = safetensors.numpy.load(resources.files(__package__).joinpath(WEIGHTS).read_bytes())
    network = untaught()
    network.set_weights([stored[weight.path] for weight in network.weights])
    return keras.Model(network.input, network.output[0])
