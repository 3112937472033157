"""The three rows of the GAN + FGSM paper's tables, and how far the shift carries to another model.

python examples/gan_fgsm.py
python examples/gan_fgsm.py --data photos/ --count 50
"""

import io
import itertools

import cv2
import keras
import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

import ganmark
import stitchmark
from ganmark.classifier import central_square
from stitchmark import edits
from stitchmark.atomic import write_file
from stitchmark.data import singles
from stitchmark.fgsm import fgsm_step
from stitchmark.networks.resnet import frozen_resnet18
from stitchmark.networks.vgg import checkpoint, vgg
from stitchmark.pixels import flatten
from stitchmark.secret import SecretKey

DATA = flags.DEFINE_string("data", str(stitchmark.sample_path().parent), "A folder of photos.")
COUNT = flags.DEFINE_integer("count", 20, "How many of them to use.", lower_bound=1)
FIGURE = flags.DEFINE_string("figure", "stitchmark-example/gan-fgsm.png", "Where the figure goes.")
# Anyone can work this secret out. It only makes the example repeatable.
SECRET = stitchmark.Secret((SecretKey(bytes(32)),))
PAPER = {"GAN": (33.55, 0.38, 0.089), "FGSM": (12.12, 1.47, 0.126), "GAN + FGSM": (18.79, 1.55, 0.427)}


def one_fgsm_step(image, eps=0.05):
    """Away from ResNet-18's answer, on the square that it sees."""
    changed, model = image.copy(), frozen_resnet18()
    square = central_square(changed, 0.95)
    view = edits.resize(square, 224, 224)[None] / np.float32(255)
    answer = np.argmax(model(view), 1)

    def loss(x):
        return keras.losses.sparse_categorical_crossentropy(answer, model(x), from_logits=True)

    step = 255 * (np.array(fgsm_step(loss, keras.ops.convert_to_tensor(view), eps, 0.0, 1.0)) - view)[0]
    square[:] = np.clip(np.rint(square + cv2.resize(step, square.shape[:2])), 0, 255)
    return changed


METHODS = {
    "GAN": lambda image: ganmark.mark(image, SECRET, refine=False),
    "FGSM": one_fgsm_step,
    "GAN + FGSM": lambda image: ganmark.mark(image, SECRET),
}


def vgg16_classifier():
    tensors, features = checkpoint(16).load(), vgg(16, ["block5_conv3"])
    images = keras.Input((224, 224, 3))
    x = keras.layers.MaxPooling2D()(features(images)["block5_conv3"])
    x = keras.layers.Flatten()(keras.layers.Permute((3, 1, 2))(x))
    for name, activation in [("pre_logits.fc1", "relu"), ("pre_logits.fc2", "relu"), ("head.fc", None)]:
        kernel, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
        layer = keras.layers.Dense(len(bias), activation, kernel_initializer="zeros")
        x = layer(x)
        layer.set_weights([kernel.reshape(len(bias), -1).T, bias])
    return keras.Model(images, x)


def draw(image):
    figure = Figure((10, 5), layout="constrained")
    for (name, method), (top, bottom) in zip(METHODS.items(), figure.subplots(2, 3).T, strict=True):
        changed = method(image)
        top.imshow(changed)
        top.set_title(f"{name}, {ganmark.psnr(image, changed):.1f} dB")
        bottom.imshow(np.clip(128 + 10 * (changed - image.astype(int)), 0, 255))
        bottom.set_title("the change, × 10")
        top.axis("off"), bottom.axis("off")
    figure.savefig(picture := io.BytesIO(), format=FIGURE.value.rsplit(".", 1)[-1], dpi=100)
    write_file(FIGURE.value, picture.getvalue(), replace=True)


def main(_):
    keras.utils.set_random_seed(0)
    images = [flatten(one.pixels) for one in itertools.islice(singles(DATA.value), COUNT.value)]
    outsider = vgg16_classifier()
    print(f"Means over {len(images)} images, with the paper's figures in brackets. VGG16 is in no loss.")
    print(f"{'':12}{'PSNR':>16}{'shift':>16}{'MAX shift':>16}{'VGG16 shift':>14}")
    for name, method in METHODS.items():
        rows = [
            (
                ganmark.psnr(image, changed),
                ganmark.probability_shift(image, changed),
                ganmark.max_probability_shift(image, changed),
                ganmark.probability_shift(image, changed, outsider),
            )
            for image, changed in zip(images, map(method, images), strict=True)
        ]
        *ours, carried = np.mean(rows, 0)
        cells = "".join(f"{f'{a:.2f} ({b})':>16}" for a, b in zip(ours, PAPER[name], strict=True))
        print(f"{name:12}{cells}{carried:14.2f}")
    draw(images[0])
    print(f"The figure is {FIGURE.value}.")


if __name__ == "__main__":
    app.run(main)
