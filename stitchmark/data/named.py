"""Data sets from tensorflow-datasets."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from stitchmark.data.layout import Layout, Split, find_split, in_order
from stitchmark.errors import InputError

if TYPE_CHECKING:
    import tensorflow as tf
    import tensorflow_datasets as tfds


class DownloadError(InputError):
    """A named data set is not on this machine and cannot be fetched."""


class NamedDataset:
    """Downloaded and prepared on first use."""

    def __init__(self, name: str) -> None:
        import tensorflow_datasets as tfds  # slow to import, and most sources do not need it

        try:
            self._name, self._builder = name, tfds.builder(name)
        except (tfds.core.DatasetNotFoundError, ValueError) as error:
            raise InputError(f"{name!r} is not a file, a folder or a tensorflow-datasets name.") from error
        if not self._builder.is_prepared():
            tfds.display_progress_bar(sys.stderr.isatty())
            with contextlib.redirect_stdout(sys.stderr):  # Its banners are no results.
                _prepare(name, self._builder)

    def examples(self, split: str) -> tf.data.Dataset:
        info, (name, bracket, part) = self._builder.info, split.partition("[")
        split = find_split(name, list(info.splits), self._name) + bracket + part
        return self._builder.as_dataset(split, as_supervised=info.supervised_keys is not None)

    def layout(self) -> Layout:
        info = self._builder.info
        key = info.supervised_keys[1] if info.supervised_keys else "label"
        label = info.features[key] if isinstance(key, str) and key in info.features else None
        cause = "it has no feature `label`" if label is None else ""
        splits = {name: Split(info.splits[name].num_examples, None, cause) for name in in_order(info.splits)}
        return Layout(self._name, splits, tuple(getattr(label, "names", ())))


def _prepare(name: str, builder: tfds.core.DatasetBuilder) -> None:
    import requests
    import tensorflow as tf
    import tensorflow_datasets as tfds

    downloads = Path(builder.data_dir_root, "downloads")
    manual = downloads / "manual"
    by_hand = f"{name} must be downloaded by hand, into {manual}."
    instructions = " ".join((builder.MANUAL_DOWNLOAD_INSTRUCTIONS or "").split())
    if instructions and not any(manual.glob("*")):
        raise DownloadError(f"{by_hand} {instructions}")
    archives = builder.url_infos or {}
    sizes = {
        file.stat().st_size
        for place in (downloads, manual, downloads / builder.name)
        for file in place.glob("*")
    }
    if archives and not instructions and sizes.isdisjoint(archive.size for archive in archives.values()):
        # tensorflow-datasets retries a dead network for minutes, so ask once ourselves.
        url = next(iter(archives))
        try:
            requests.head(url, timeout=5)
        except requests.RequestException as error:
            raise DownloadError(
                f"Cannot download {name}: {url} does not answer. Offline, put its archives in {manual}."
            ) from error
    try:
        builder.download_and_prepare()
    except (tfds.download.DownloadError, requests.RequestException) as error:
        raise DownloadError(f"Cannot download {name}: {str(error).splitlines()[0]}") from error
    except (AssertionError, FileNotFoundError, tf.errors.NotFoundError) as error:
        if not instructions:
            raise
        raise DownloadError(f"{by_hand} Some of it is not there. {instructions}") from error
