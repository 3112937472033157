from typing import ClassVar

import numpy as np
import pytest
import requests
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import stitchmark
from stitchmark.data import DownloadError, layout_of, singles

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 6, 3), np.uint8)
LABELS = np.repeat([0, 1, 2], 4)
slices = tf.data.Dataset.from_tensor_slices


def read(source, **options):
    batches = list(stitchmark.load(source, **{"batch_size": 5} | options).as_numpy_iterator())
    return [np.concatenate(column) for column in zip(*batches, strict=True)]


def class_folders(root):
    for index, (image, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        (root / f"class {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / f"class {label}" / f"{index:02}.PNG")
    (root / ".DS_Store").write_text("not an image")
    (root / "class 0" / "._00.png").write_text("not an image")
    return root


def npz(folder):
    np.savez(
        folder / "data.npz", x_train=PIXELS, y_train=LABELS[:, None], x_test=PIXELS[:2], y_test=LABELS[:2]
    )
    return folder / "data.npz"


SOURCES = {
    "arrays": lambda _: (PIXELS, LABELS),
    "floats": lambda _: (PIXELS / 255, LABELS.astype("uint8")),
    "floats to 255": lambda _: (PIXELS.astype("float32"), np.eye(3)[LABELS]),
    "pairs": lambda _: list(zip(PIXELS, LABELS, strict=True)),
    "npz": npz,
    "folders": class_folders,
    "split folders": lambda folder: class_folders(folder / "train").parent,
    "unbatched": lambda _: slices((PIXELS, LABELS)),
    "unbatched one-hot": lambda _: slices((PIXELS, np.eye(3)[LABELS])),
    "batched with weights": lambda _: slices((PIXELS, LABELS, np.ones(12))).batch(7),
    "dicts": lambda _: slices({"id": LABELS, "image": PIXELS, "label": LABELS}),
    "generator": lambda _: tf.data.Dataset.from_generator(
        lambda: zip(PIXELS, LABELS, strict=True), (tf.uint8, tf.int32)
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_batches(kind, tmp_path):
    images, labels = read(SOURCES[kind](tmp_path))
    assert (images.dtype, labels.dtype) == (np.float32, np.int64)
    np.testing.assert_allclose(images, PIXELS / 255, atol=1e-6)
    np.testing.assert_array_equal(labels, LABELS)


@settings(max_examples=8)
@given(batch_size=st.integers(1, 14), seed=st.integers(0, 99), as_dataset=st.booleans())
def test_shuffling_keeps_each_image_with_its_label(batch_size, seed, as_dataset):
    source = (PIXELS, np.arange(12))
    images, labels = read(
        slices(source) if as_dataset else source, batch_size=batch_size, shuffle=True, seed=seed
    )
    assert sorted(labels) == list(range(12)) != labels.tolist()
    np.testing.assert_allclose(images, PIXELS[labels] / 255, atol=1e-6)


def test_images_of_mixed_sizes_are_cropped_and_not_squashed(tmp_path):
    wide = np.zeros((10, 30, 3), np.uint8)
    wide[:, 8:22] = 255
    Image.fromarray(wide).save(tmp_path / "wide.png")
    Image.new("L", (7, 9), 255).save(tmp_path / "grey.png")
    for source in (tmp_path, slices(wide[None])):
        images, labels = read(source, image_size=5)
        assert images.shape[1:] == (5, 5, 3) and images.min() > 0.9 and set(labels) == {-1}


def test_splits_and_lengths(tmp_path):
    assert len(read(npz(tmp_path), split="test")[0]) == 2
    assert len(stitchmark.load(npz(tmp_path), batch_size=5)) == 3
    with pytest.raises(stitchmark.InputError, match="no 'test' split"):
        stitchmark.load(class_folders(tmp_path / "one"), "test")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((PIXELS, LABELS[:5]), "12 images"),
        ((PIXELS - 128.0, LABELS), "0..1 or 0..255"),
        ((PIXELS, LABELS + 0.5), "whole class"),
        ((PIXELS, LABELS.astype(str)), "class indices"),
        ((PIXELS, np.tri(12)), "multi-label"),
        (slices((PIXELS, np.tri(12))), "multi-label"),
        ([], "empty"),
        ("s3://bucket/data", "is an address"),
        ("missing.npz", "does not exist"),
        (__file__, "not an .npz"),
    ],
)
def test_bad_sources_name_their_fault(source, cause):
    with pytest.raises(stitchmark.InputError, match=cause):
        stitchmark.load(source)


def test_a_multi_label_row_deep_in_a_stream_is_not_read_as_one_class():
    labels = np.eye(3)[np.arange(300) % 3]
    labels[-1] = 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="multi-label"):
        read(slices((np.zeros((300, 2, 2, 3), np.uint8), labels)))


@pytest.fixture
def offline(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise requests.ConnectionError

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(tmp_path))  # read once, on import
    monkeypatch.setattr(requests.Session, "request", unreachable)


def test_a_named_data_set_is_made_offline_from_its_archive_and_in_silence(offline, tmp_path, capsys):
    import tensorflow_datasets as tfds

    url, archive = "http://127.0.0.1/swatches.bin", tmp_path / "downloads/manual/swatches.bin"
    archive.parent.mkdir(parents=True)
    archive.write_bytes(PIXELS.tobytes())

    class Swatches(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        url_infos: ClassVar = {url: tfds.download.checksums.compute_url_info(archive)}

        def _info(self):
            features = {
                "image": tfds.features.Image(shape=(8, 6, 3)),
                "label": tfds.features.ClassLabel(names=["red", "green", "blue"]),
            }
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features),
                supervised_keys=("image", "label"),
                disable_shuffling=True,
            )

        def _split_generators(self, manager):
            pixels = np.frombuffer(manager.download(url).read_bytes(), np.uint8).reshape(PIXELS.shape)
            return {"train": self._generate_examples(pixels), "valid": self._generate_examples(pixels[:2])}

        def _generate_examples(self, pixels):
            return ((index, {"image": image, "label": LABELS[index]}) for index, image in enumerate(pixels))

    images, labels = read("swatches")
    np.testing.assert_allclose(images, PIXELS / 255, atol=1e-6)
    np.testing.assert_array_equal(labels, LABELS)
    out, err = capsys.readouterr()
    assert not out and "\x1b" not in err and "\r" not in err
    summary = layout_of("swatches").summary()
    assert summary == {"splits": {"train": 12, "valid": 2}, "classes": ("red", "green", "blue")}
    assert len(list(singles("swatches", "validation"))) == 2


@pytest.mark.parametrize("present", ["downloads", "downloads/manual/another set"])
def test_a_data_set_that_needs_a_manual_download_says_where_it_goes(present, offline, tmp_path):
    (tmp_path / present).mkdir(parents=True)
    with pytest.raises(DownloadError, match=r"by hand, into .*downloads.manual.*ILSVRC2012_img_train"):
        stitchmark.load("imagenet2012")


def test_a_dead_network_is_one_quick_error(offline):
    with pytest.raises(DownloadError, match="Cannot download cifar10"):
        stitchmark.load("cifar10")
