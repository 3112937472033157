"""Pretrained weights: safetensors files from the Hugging Face hub, or from a folder of the user's."""

import errno
import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
import numpy as np
from absl import logging
from huggingface_hub import constants
from huggingface_hub.errors import OfflineModeIsEnabled
from safetensors import SafetensorError, safe_open

from stitchmark.errors import InputError

FOLDER_VARIABLE = "STITCHMARK_WEIGHTS"
# For the hub's first answer. After it, the client has its own limit for a download that stalls.
TIMEOUT_SECONDS = 20

Tensors = Mapping[str, np.ndarray]


class Pin(NamedTuple):
    revision: str
    sha256: str


# The weights in this package are fitted to these very files, whatever their repositories hold later.
PINS = {
    ("timm/resnet18.a1_in1k", "model.safetensors"): Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    ("timm/vgg16.tv_in1k", "model.safetensors"): Pin(
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
    ("stabilityai/sd-vae-ft-mse", "diffusion_pytorch_model.safetensors"): Pin(
        "31f26fdeee1355a5c34592e401dd41e45d25a493",
        "a1d993488569e928462932c8c38a0760b874d166399b14414135bd9c42df5815",
    ),
    ("stabilityai/sdxl-vae", "diffusion_pytorch_model.safetensors"): Pin(
        "6f5909a7e596173e25d4e97b07fd19cdf9611c76",
        "1598f3d24932bcfe6634e8b618ea1e30ab1d57f5aad13a6d2de446d2199f2341",
    ),
}


class WeightsUnavailable(InputError):
    """The weights are neither on this machine nor to be had from the hub. A full disk is not this."""


@dataclass(frozen=True)
class Checkpoint:
    """One file of a hub repository: as pinned in `PINS`, or else its newest.

    If the environment variable `STITCHMARK_WEIGHTS` names a folder, `FOLDER/OWNER/NAME/FILE` is used
    where it exists. That is the layout of `hf download OWNER/NAME --local-dir FOLDER/OWNER/NAME`.
    """

    repository: str
    filename: str = "model.safetensors"

    def locate(self, folder: str | os.PathLike[str] | None = None) -> Path:
        """Return the file in `folder` if one is named, else a copy on this machine, else a new download."""
        if folder is not None:
            path = Path(folder) / self.filename
            if not path.is_file():
                raise InputError(f"{folder} must hold {self.filename} from {self.repository}, but does not.")
            return path
        if root := os.environ.get(FOLDER_VARIABLE):
            path = Path(root) / self.repository / self.filename
            if path.is_file():
                if not self._is_as_pinned(path):
                    raise InputError(
                        f"{path} is not the file that this release was made for. Get it again with: hf "
                        f"download {self.repository} {self.filename} --revision {self._revision} "
                        f"--local-dir {path.parent}"
                    )
                return path
        cached = huggingface_hub.try_to_load_from_cache(
            self.repository, self.filename, revision=self._revision
        )
        return Path(cached) if isinstance(cached, str) else self._download()

    @property
    def _revision(self) -> str | None:
        pin = PINS.get((self.repository, self.filename))
        return pin.revision if pin else None

    def _is_as_pinned(self, path: Path) -> bool:
        if (pin := PINS.get((self.repository, self.filename))) is None:
            return True
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == pin.sha256

    def _download(self) -> Path:
        cache = Path(constants.HF_HUB_CACHE)
        timeout = max(TIMEOUT_SECONDS, constants.HF_HUB_ETAG_TIMEOUT)
        try:
            # Asked apart from the download, which would hide why it failed, and retry for minutes.
            url = huggingface_hub.hf_hub_url(self.repository, self.filename, revision=self._revision)
            size = huggingface_hub.get_hf_file_metadata(url, timeout=timeout).size or 0
            cache.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(cache).free < size:
                raise OSError(errno.ENOSPC, f"It needs {size / 1e6:.0f} MB")
            logging.warning("Downloading %s (%.0f MB). This happens once.", self.repository, size / 1e6)
            # The client gives a file its final name only once it is whole.
            path = Path(
                huggingface_hub.hf_hub_download(self.repository, self.filename, revision=self._revision)
            )
        except Exception as error:  # Its HTTP and Xet transports share no base class of errors.
            raise self._explained(error, cache) from error
        if not self._is_as_pinned(path):
            path.resolve().unlink()
            path.unlink(missing_ok=True)
            raise InputError(
                f"{self.repository} arrived damaged or changed, so it was deleted. Try again, on another "
                "network if you can."
            )
        return path

    def _explained(self, error: Exception, cache: Path) -> InputError:
        failed = f"Could not download {self.repository}"
        # Xet's errors have the system's words, and not its number.
        code, words = getattr(error, "errno", None), str(error).lower()
        if code in (errno.ENOSPC, errno.EDQUOT) or "no space left" in words:
            return InputError(f"{failed}: the disk that holds {cache} is too full. Make room, and try again.")
        if code in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            return InputError(f"{failed}: {cache} cannot be written. Set HF_HOME to a folder of your own.")
        match getattr(getattr(error, "response", None), "status_code", None):
            case 401 | 403:
                cause = "huggingface.co, or your network, refuses access to it."
            case 404:
                cause = f"huggingface.co has no {self.filename} under that name."
            case int(status):
                cause = f"huggingface.co is busy or out of order (error {status}). Try again later."
            case _ if isinstance(error, OfflineModeIsEnabled):
                cause = "HF_HUB_OFFLINE forbids downloads."
            case _ if "certificate" in words:
                cause = "huggingface.co's certificate is not trusted, as happens behind a company's proxy."
            case _ if "timed out" in words:
                cause = "huggingface.co did not answer in time. Check your internet connection."
            case _ if "connect" in f"{type(error).__name__} {words}".lower():
                cause = "huggingface.co cannot be reached. Check your internet connection."
            case _:
                cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}."
        return WeightsUnavailable(
            f"{failed}: {cause} To work offline, save its {self.filename} in FOLDER/{self.repository}/ "
            f"and set {FOLDER_VARIABLE}=FOLDER."
        )

    def load(self, folder: str | os.PathLike[str] | None = None, *, prefix: str = "") -> Tensors:
        """Read the tensors whose names start with `prefix`, as float32."""
        path = self.locate(folder)
        try:
            with safe_open(path, "np") as file:
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
                return _Named(path, self, {name: file.get_tensor(name).astype(np.float32) for name in names})
        except SafetensorError as error:
            raise InputError(
                f"{path.resolve()} is not a whole safetensors file. Delete it and get it again."
            ) from error


class _Named(dict[str, np.ndarray]):
    """Tensors that name their file when a builder asks for one that it lacks."""

    def __init__(self, path: Path, checkpoint: Checkpoint, tensors: Tensors) -> None:
        super().__init__(tensors)
        self.complaint = f"{path} must hold the weights of {checkpoint.repository}"

    def __missing__(self, name: str) -> np.ndarray:
        raise InputError(f"{self.complaint}, but has no tensor {name}.")


def keras_layout(kernel: np.ndarray) -> np.ndarray:
    """Turn PyTorch's (out, in, ...) into Keras's (..., in, out)."""
    return kernel.transpose(*range(2, kernel.ndim), 1, 0)
