"""PyTorch classifiers and their training: a judge that shares no code with the shield or its check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def unit(before, after, stride=1, kernel=3):
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())


def pooled_head(features, classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, classes))


class Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.body = nn.Sequential(unit(before, after, stride), unit(after, after)[:2])
        self.skip = unit(before, after, stride, 1)[:2] if stride > 1 else nn.Identity()

    def forward(self, x):
        return functional.relu(self.body(x) + self.skip(x))


def resnet18(side, classes):
    """As trained on CIFAR-10, with ImageNet's stem on larger images."""
    stem = [unit(3, 64)] if side <= 64 else [unit(3, 64, 2, 7), nn.MaxPool2d(3, 2, 1)]
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = [Residual(a, b, b // a) for a, b in pairwise(widths)]
    return nn.Sequential(*stem, *blocks, pooled_head(512, classes))


def pretrained(side, classes, enlarged=128):
    """ImageNet's ResNet-18 with a new head, on enlarged images."""
    network = torchvision.models.resnet18()
    network.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    network.fc = nn.Linear(512, classes)
    return nn.Sequential(nn.Upsample(enlarged, mode="bilinear"), network)


def pooling(side, classes):
    """A plain stack with max pooling, small enough for a CPU."""
    stages = [nn.Sequential(unit(a, b), nn.MaxPool2d(2)) for a, b in [(16, 24), (24, 48)]]
    stem = unit(3, 16, 1 if side <= 64 else 2)
    return nn.Sequential(stem, nn.MaxPool2d(2), *stages, unit(48, 64), pooled_head(64, classes))


@dataclass(frozen=True)
class Recipe:
    build: Callable[[int, int], nn.Module]
    epochs: int
    batch_size: int
    learning_rate: float
    adam: bool = False
    shift: float = 1 / 8
    # A large set gets fewer epochs, so as to show no more images than this.
    most_shown: int = 300_000


class Training:
    """One network's training, with random crops and mirrors. On a GPU a step is one CUDA graph."""

    def __init__(self, recipe: Recipe, images: np.ndarray, labels: np.ndarray, seed: int = 0):
        torch.manual_seed(seed)
        count, side = images.shape[:2]
        epochs = min(recipe.epochs, recipe.most_shown // count)
        self.steps = epochs * (count // recipe.batch_size)
        with torch.device(DEVICE):
            self.model = recipe.build(side, int(labels.max()) + 1).to(
                DEVICE, memory_format=torch.channels_last
            )
            self.images, self.labels = torch.as_tensor(images), torch.as_tensor(labels).long()
            order = torch.cat([torch.randperm(count) for _ in range(epochs)])
            self.order = order[: self.steps * recipe.batch_size].view(self.steps, -1)
            reach = round(recipe.shift * side)
            self.shifts = torch.randint(-reach, reach + 1, (*self.order.shape, 2, 1))
            self.mirrors = torch.rand(*self.order.shape, 1) < 0.5
            done = torch.linspace(0, 1, self.steps)
            self.rates = recipe.learning_rate * (done * 10).clamp(max=1) * (1 + (done * torch.pi).cos()) / 2
            self.places, self.now, self.rate = torch.arange(side), torch.zeros(1).long(), torch.zeros(())
        weights, gpu = self.model.parameters(), DEVICE == "cuda"
        self.optimiser = (
            torch.optim.AdamW(weights, self.rate, weight_decay=0.05, fused=True, capturable=gpu)
            if recipe.adam
            else torch.optim.SGD(weights, self.rate, momentum=0.9, weight_decay=5e-4, fused=True)
        )
        self.advance = self._captured() if gpu else self._step
        self.left = self.steps - int(self.now)

    def _logits(self, pixels):
        images = (pixels.expand(-1, -1, -1, 3).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
        with torch.autocast(DEVICE, torch.bfloat16, DEVICE == "cuda", cache_enabled=False):
            return self.model(images.contiguous(memory_format=torch.channels_last)).float()

    def _step(self):
        chosen, shifts, mirrors = (table[self.now][0] for table in (self.order, self.shifts, self.mirrors))
        rows, columns = (self.places + shifts).clamp(0, len(self.places) - 1).unbind(1)
        columns = torch.where(mirrors, columns.flip(1), columns)
        pixels = self.images[chosen[:, None, None], rows[:, :, None], columns[:, None, :]]
        self.rate.copy_(self.rates[self.now][0])
        self.optimiser.zero_grad()
        functional.cross_entropy(self._logits(pixels), self.labels[chosen]).backward()
        self.optimiser.step()
        self.now += 1

    def _captured(self):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self._step()
            self._step()
            self.optimiser.zero_grad()
            stream.synchronize()
            graph.capture_begin()
            self._step()
            graph.capture_end()

        def replay():
            with torch.cuda.stream(stream):
                graph.replay()

        return replay

    @torch.no_grad()
    def accuracy(self, images: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """As the model answers, and with each class's logit standardised on these images, without labels."""
        self.model.eval()
        logits = torch.cat(
            [self._logits(part) for part in torch.as_tensor(images).to(DEVICE).split(500)]
        ).cpu()
        evened = (logits - logits.mean(0)) / logits.std(0)
        return tuple(float(np.mean(scores.argmax(1).numpy() == labels)) for scores in (logits, evened))


def train_side_by_side(trainings: Sequence[Training]) -> None:
    """Small networks leave most of a GPU idle, so their steps are interleaved."""
    for step in range(max(training.left for training in trainings)):
        for training in trainings:
            if step < training.left:
                training.advance()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
