"""Data sets as people keep them. None of this needs TensorFlow."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stitchmark.data import MissingSplitError, layout_of, singles, write_copy
from stitchmark.data.arrays import class_indices
from stitchmark.errors import InputError

X = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 1), np.uint8)
Y = np.array([0, 0, 1, 1, 2, 2], np.uint8)


def tree(root, names):
    """A name that ends in / is an empty folder."""
    for name in names.split():
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if path.suffix == ".png":
            Image.new("L", (4, 4), 9).save(path)
        elif not name.endswith("/"):
            path.write_text("no image")
    return root


def labels(source):
    return {split: [e.label for e in singles(source, split)] for split in layout_of(source).splits}


def inverted(source, out):
    layout = layout_of(source)
    splits = {s: (e._replace(pixels=~e.pixels) for e in singles(source, s)) for s in layout.splits}
    return write_copy(layout, out, splits)


BOTH = {"train": [0, 1]}
FOLDERS = [
    ("Train/cat/a.png Train/dog/a.png Test/dog/a.png", "cat dog", {"Train": [0, 1], "Test": [1]}),
    (
        "training/cat/a.png training/dog/a.png testing/Dog/a.png",
        "cat dog",
        {"training": [0, 1], "testing": [1]},
    ),
    ("train/cat/a.png train/dog/a.png valid/cat/a.png", "cat dog", BOTH | {"valid": [0]}),
    ("train/cat/a.png train/dog/a.png extra/dog/a.png cover.png", "cat dog", BOTH | {"extra": [1]}),
    ("train/cat/a.png train/dog/a.png test/a.png", "cat dog", BOTH | {"test": [-1]}),
    ("train/cat/a.png train/dog/a.png val/images/a.png", "cat dog", BOTH | {"val": [-1]}),
    ("train/b/a.png train/c/a.png test/a/a.png test/c/a.png", "a b c", {"train": [1, 2], "test": [0, 2]}),
    ("seg_train/seg_train/a/a.png seg_train/seg_train/b/a.png", "a b", {"seg_train": [0, 1]}),
    ("__MACOSX/pets/cat/._a.png pets/cat/a.png pets/dog/a.png", "cat dog", BOTH),
    ("@eaDir/a.png cat/a.png cat/@eaDir/a.png/THUMB.png dog/a.png __MACOSX/", "cat dog", BOTH),
    ("annotations/all.json cat/a.png dog/2024/a.png README.md", "cat dog", BOTH),
    ("bus/a.png test_tube/a.png train/a.png", "bus test_tube train", {"train": [0, 1, 2]}),
    ("invalid/a.png valid/a.png", "invalid valid", BOTH),
    ("cat/a.png cow/ dog/a.png", "cat cow dog", {"train": [0, 2]}),
]


@pytest.mark.parametrize(("names", "classes", "expected"), FOLDERS)
def test_folders_are_read_as_meant_and_copied_alike(names, classes, expected, tmp_path):
    source = tree(tmp_path / "data", names)
    inverted(source, tmp_path / "copy")
    inverted(source, tmp_path / "copy.npz")
    for data in (source, tmp_path / "copy", tmp_path / "copy.npz"):
        assert (layout_of(data).classes, labels(data)) == (tuple(classes.split()), expected)
    assert next(singles(tmp_path / "copy")).pixels[0, 0] == 255 - 9


def test_a_linked_class_counts_and_a_link_back_up_does_not(tmp_path):
    source = tree(tmp_path, "data/cat/a.png elsewhere/a.png") / "data"
    (source / "dog").symlink_to("../elsewhere")
    (source / "cat/up").symlink_to("..")
    (source / "again").symlink_to(".")
    assert labels(source) == BOTH and layout_of(source).extras == ()


def test_what_was_found_is_told(tmp_path):
    layout = layout_of(tree(tmp_path, "Train/cat/a.png Train/dog/a.png val/dog/a.png notes.txt"))
    assert str(layout).splitlines() == [
        f"Splits of {tmp_path}: Train (2 images), val (1 image).",
        "Classes (2): 0 cat, 1 dog.",
        "In no split: notes.txt.",
    ]
    assert len(list(singles(tmp_path, "validation"))) == 1
    with pytest.raises(MissingSplitError, match="It has: Train, val"):
        singles(tmp_path, "test")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("cat/a.png cat/b.png dog/", "only one to train on: cat"),
        ("a.png", "has no class folders"),
        ("cat/a.png dog/a.png preview.png", "preview.png lies beside the class folders"),
        ("train/cat/a.png train/dog/a.png test/a.png", "no labels for its test split"),
        ("train/red/a.png bus/blue/a.png", "could be splits or classes"),
        ("test/cat/a.png test/dog/a.png", "no 'train' split"),
        ("train1/a/a.png train2/a/a.png", "several train splits"),
        ("notes.txt", "holds no images"),
    ],
)
def test_folders_without_clear_classes_are_refused_by_cause(names, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        layout_of(tree(tmp_path, names)).require_classes(every_split=True)


@pytest.mark.parametrize(("x", "y"), [("x_{}", "y_{}"), ("X_{}", "Y_{}"), ("{}_images", "{}_labels")])
def test_an_npz_keeps_its_keys_labels_and_small_arrays(x, y, tmp_path):
    images = {x.format("train"): X, x.format("valid"): X[:2]}
    kept = {y.format("train"): np.eye(3)[Y], y.format("valid"): Y[:2, None], "class_names": ["a", "b c", "d"]}
    kept |= {"x_mean": 0.5, "notes": np.array({"by": "me"})}
    np.savez_compressed(source := tmp_path / "data.npz", **images, **kept, originals=X)
    assert layout_of(source).summary() == {"splits": {"train": 6, "valid": 2}, "classes": ("a", "b c", "d")}
    assert inverted(source, tmp_path / "copy.npz") == ["originals"]
    with np.load(tmp_path / "copy.npz", allow_pickle=True) as copy:
        assert set(copy) == {*images, *kept}
        for key, array in ({key: ~array for key, array in images.items()} | kept).items():
            np.testing.assert_array_equal(copy[key], array, strict=True)
    inverted(source, tmp_path / "copy")
    assert labels(tmp_path / "copy") == labels(source)
    assert layout_of(tmp_path / "copy").classes[1] == "00001-b_c"


def test_a_copy_cannot_go_inside_its_original(tmp_path):
    with pytest.raises(InputError, match="is inside"):
        inverted(tree(tmp_path, "cat/a.png dog/a.png"), tmp_path / "copy")


@given(st.lists(st.integers(0, 4), min_size=1), st.sampled_from([0, 0.1]))
def test_every_spelling_of_labels_gives_the_same_classes(indices, smoothing):
    rows = np.eye(5)[indices] * (1 - smoothing) + smoothing / 5
    for spelled in (np.array(indices), np.array(indices, float)[:, None], rows):
        assert class_indices(spelled, len(indices)).tolist() == indices


def test_stored_data_streams_without_tensorflow():
    script = """
import sys
from stitchmark.data import layout_of, sample_path, singles, write_copy
layout_of(sample_path()), next(singles(sample_path()))
sys.exit("tensorflow" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
