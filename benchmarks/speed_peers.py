"""One group of `speed.py`, run in its folder by the peers' Python."""

import sys
from functools import partial

import cv2
import numpy as np
from stopwatch import clock

IMAGE, BITS = cv2.imread("small.png"), [1, 0] * 16


def invisible_watermark():
    import onnxruntime
    from imwatermark import WatermarkDecoder, WatermarkEncoder

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession = partial(onnxruntime.InferenceSession, sess_options=options)
    WatermarkEncoder.loadModel()
    encoder, decoder = WatermarkEncoder(), WatermarkDecoder("bits", len(BITS))
    encoder.set_watermark("bits", BITS)
    for method in ("rivaGan", "dwtDctSvd", "dwtDct"):
        marked = clock(f"{method}, mark", partial(encoder.encode, IMAGE, method))
        clock(f"{method}, read", partial(decoder.decode, marked, method))


def blind_watermark():
    from blind_watermark import WaterMark, bw_notes

    bw_notes.close()

    def mark():
        marker = WaterMark()
        marker.read_img(img=IMAGE)
        marker.read_wm(BITS, "bit")
        return marker.embed()

    marked = clock("blind-watermark, mark", mark)
    clock(
        "blind-watermark, read", lambda: WaterMark().extract(embed_img=marked, wm_shape=len(BITS), mode="bit")
    )


def pytorch():
    import foolbox
    import parity
    import torch

    unit = torch.tensor(np.ascontiguousarray(IMAGE[None, :256, :256])).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        clock("PyTorch, LPIPS, 256 px", partial(parity.authors_lpips(), unit, 0.9 * unit, normalize=True))
    autoencoder = parity.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse").requires_grad_(False)

    def gradient():
        x = unit.clone().requires_grad_()
        return torch.autograd.grad(autoencoder.encode(2 * x - 1).latent_dist.mean.square().mean(), x)

    clock("PyTorch, encoder's gradient, 256 px", gradient)
    network = parity.resnet18().requires_grad_(False)
    network.register_forward_hook(lambda _, __, output: output.logits)
    model, attack = foolbox.PyTorchModel(network, (0, 1)), foolbox.attacks.FGSM()
    for count in (1, 8):
        images, labels = unit[..., :224, :224].repeat(count, 1, 1, 1), torch.zeros(count, dtype=torch.long)
        # `run` is the step alone, without the forward pass that checks its success.
        clock(f"Foolbox, FGSM, {count} × 224 px", partial(attack.run, model, images, labels, epsilon=0.01))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
