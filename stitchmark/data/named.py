"""Data sets from tensorflow-datasets."""

import requests
import tensorflow as tf

from stitchmark.data.elements import MissingSplitError
from stitchmark.errors import InputError


class DownloadError(InputError):
    """A named data set is not on this machine and cannot be fetched."""


def named_examples(name: str, split: str) -> tf.data.Dataset:
    import tensorflow_datasets as tfds  # slow to import, and most sources do not need it

    try:
        builder = tfds.builder(name)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(f"{name!r} is not a file, a folder or a tensorflow-datasets name.") from error
    if not builder.is_prepared():
        # tensorflow-datasets retries a dead network for minutes, so ask once ourselves.
        for url in list(builder.url_infos or {})[:1]:
            try:
                requests.head(url, timeout=5)
            except requests.RequestException as error:
                raise DownloadError(f"Cannot download {name}: {url} does not answer.") from error
        try:
            builder.download_and_prepare()
        except (tfds.download.DownloadError, requests.RequestException) as error:
            raise DownloadError(f"Cannot download {name}: {str(error).splitlines()[0]}") from error
    if split.partition("[")[0] not in builder.info.splits:
        raise MissingSplitError(f"{name} has no split {split!r}. It has {sorted(builder.info.splits)}.")
    return builder.as_dataset(split, as_supervised=builder.info.supervised_keys is not None)
