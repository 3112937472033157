"""Pretrained weights: safetensors files from the Hugging Face hub, or from a folder of the user's."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
from safetensors import SafetensorError, safe_open

from stitchmark.errors import InputError

FOLDER_VARIABLE = "STITCHMARK_WEIGHTS"

Tensors = Mapping[str, np.ndarray]


class WeightsUnavailable(InputError):
    """The weights are neither on this machine nor to be had from the hub."""


@dataclass(frozen=True)
class Checkpoint:
    """One file of a hub repository.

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
                return path
        cached = huggingface_hub.try_to_load_from_cache(self.repository, self.filename)
        return Path(cached if isinstance(cached, str) else self._download())

    def _download(self) -> str:
        try:
            # The client gives a file its final name only once it is whole.
            return huggingface_hub.hf_hub_download(self.repository, self.filename)
        except Exception as error:  # Its HTTP and Xet transports share no base class of errors.
            raise WeightsUnavailable(
                f"Could not download {self.repository} from Hugging Face ({type(error).__name__}). "
                f"Check the connection, or save its {self.filename} in FOLDER/{self.repository}/ "
                f"and set {FOLDER_VARIABLE}=FOLDER."
            ) from error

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
