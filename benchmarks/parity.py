"""Record what PyTorch gives for each pretrained network; tests/test_networks.py holds Keras to it.

    .venv-peers/bin/python -m benchmarks.parity      # see peers-requirements.txt

It also converts LPIPS's calibration weights to the file that ships.
"""

import re
import sys
import types
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from diffusers import AutoencoderKL
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from scipy import ndimage
from transformers import ResNetConfig, ResNetForImageClassification

ROOT = Path(__file__).parents[1]
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
LPIPS_LAYERS = ("block1_conv2", "block2_conv2", "block3_conv3", "block4_conv3", "block5_conv3")


def resnet18():
    """Transformers' implementation, with timm's weights renamed to fit."""
    config = ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    renames = [
        (r"^conv1", "resnet.embedder.embedder.convolution"),
        (r"^bn1", "resnet.embedder.embedder.normalization"),
        (r"^layer(\d)\.", lambda m: f"resnet.encoder.stages.{int(m[1]) - 1}.layers."),
        (r"\.conv(\d)", lambda m: f".layer.{int(m[1]) - 1}.convolution"),
        (r"\.bn(\d)", lambda m: f".layer.{int(m[1]) - 1}.normalization"),
        (r"downsample\.0", "shortcut.convolution"),
        (r"downsample\.1", "shortcut.normalization"),
        (r"^fc", "classifier.1"),
    ]
    state = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    for pattern, replacement in renames:
        state = {re.sub(pattern, replacement, name): tensor for name, tensor in state.items()}
    model = ResNetForImageClassification(config).eval()
    model.load_state_dict(state)
    return model


def vgg16(pretrained):
    """torchvision's VGG16 features, from timm's copy of its weights."""
    stack, channels = [], 3
    for count, filters in zip((2, 2, 3, 3, 3), (64, 128, 256, 512, 512), strict=True):
        for _ in range(count):
            stack += [torch.nn.Conv2d(channels, filters, 3, padding=1), torch.nn.ReLU()]
            channels = filters
        stack.append(torch.nn.MaxPool2d(2))
    model = torch.nn.ModuleDict({"features": torch.nn.Sequential(*stack)})
    state = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    model.load_state_dict({name: tensor for name, tensor in state.items() if name.startswith("features")})
    return model


def authors_lpips():
    # The package wants torchvision only to download VGG16 from a second host.
    sys.modules["torchvision"] = types.SimpleNamespace(models=types.SimpleNamespace(vgg16=vgg16))
    import lpips

    return lpips.LPIPS(net="vgg", verbose=False)


def inputs():
    """A picture with detail at every scale, then a slight, a clear and a total change of it."""
    rng = np.random.default_rng(0)
    scales = [ndimage.gaussian_filter(rng.normal(size=(56, 72, 3)), (s, s, 0.6)) * s for s in (0.5, 2, 6)]
    picture = 128 + 170 * sum(scales)
    changed = [picture + rng.normal(0, 4, picture.shape), ndimage.gaussian_filter(picture, (1, 1, 0))]
    return np.clip([picture, *changed, picture[::-1]], 0, 255).round().astype(np.uint8)


@torch.no_grad()
def main():
    images = inputs()
    x = torch.tensor(images).permute(0, 3, 1, 2) / 255
    autoencoder = AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    latent = autoencoder.encode(2 * x[:1] - 1).latent_dist.mean
    outputs = {
        "resnet18": resnet18()((x[:1] - MEAN) / STD).logits,
        "latent": latent.permute(0, 2, 3, 1),
        "decoded": (autoencoder.decode(latent).sample.permute(0, 2, 3, 1)[:, ::3, ::3] + 1) / 2,
    }
    metric = authors_lpips()
    outputs["lpips"] = metric(x[:1].expand(3, -1, -1, -1), x[1:], normalize=True).flatten()
    fixture = ROOT / "tests/fixtures/pytorch.npz"
    fixture.parent.mkdir(exist_ok=True)
    np.savez_compressed(fixture, images=images, **{name: value.numpy() for name, value in outputs.items()})
    weights = [layer.model[-1].weight.detach().flatten().numpy() for layer in metric.lins]
    safetensors.numpy.save_file(
        dict(zip(LPIPS_LAYERS, weights, strict=True)), ROOT / "stitchmark/networks/lpips.safetensors"
    )
    print("LPIPS:", outputs["lpips"].tolist())


if __name__ == "__main__":
    main()
