"""The peers' side of `ratios.py`, run in its folder by their Python."""

from functools import partial

import cv2
import foolbox
import numpy as np
import torch
from blind_watermark import WaterMark, bw_notes
from imwatermark import WatermarkDecoder, WatermarkEncoder

from benchmarks import parity
from benchmarks.speed.stopwatch import clock

IMAGE, BITS = cv2.imread("small.jpg"), [1, 0] * 16


def invisible_watermark():
    WatermarkEncoder.loadModel()
    encoder, decoder = WatermarkEncoder(), WatermarkDecoder("bits", len(BITS))
    encoder.set_watermark("bits", BITS)
    for method in ("rivaGan", "dwtDctSvd", "dwtDct"):
        marked = clock(f"{method} marks", partial(encoder.encode, IMAGE, method))
        clock(f"{method} reads", partial(decoder.decode, marked, method))


def blind_watermark():
    bw_notes.close()

    def mark():
        marker = WaterMark()
        marker.read_img(img=IMAGE)
        marker.read_wm(BITS, "bit")
        return marker.embed()

    marked = clock("blind-watermark marks", mark)
    clock(
        "blind-watermark reads", lambda: WaterMark().extract(embed_img=marked, wm_shape=len(BITS), mode="bit")
    )


def pytorch():
    unit = torch.tensor(np.ascontiguousarray(IMAGE[None, :256, :256])).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        clock("its authors' code", partial(parity.authors_lpips(), unit, 0.9 * unit, normalize=True))
    network = parity.resnet18().requires_grad_(False)
    network.register_forward_hook(lambda _, __, output: output.logits)
    model, attack = foolbox.PyTorchModel(network, (0, 1)), foolbox.attacks.FGSM()
    images, labels = unit[..., :224, :224].repeat(8, 1, 1, 1), torch.zeros(8, dtype=torch.long)
    # `run` is the step alone, without the forward pass that checks its success.
    clock("Foolbox", partial(attack.run, model, images, labels, epsilon=0.01))


if __name__ == "__main__":
    invisible_watermark()
    blind_watermark()
    pytorch()
