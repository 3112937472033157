import keras
import numpy as np
import pytest
from marked_samples import PHOTO, SECRET, marked_photo

import detect
import ganmark
from stitchmark import InputError, edits


def test_the_shipped_generator_makes_a_clearer_mark_than_an_untrained_one_at_the_same_psnr():
    even = ganmark.mark(PHOTO, SECRET, 5, refine=False, generator=ganmark.Generator.untrained())
    assert ganmark.psnr(PHOTO, marked_photo(5)) == pytest.approx(ganmark.psnr(PHOTO, even), abs=0.1)
    # A change of brightness leaves only the bands that the generator shapes.
    ours, plain = (detect.find_mark(edits.brightness(one), SECRET).score for one in (marked_photo(5), even))
    assert ours > 1.05 * plain


def test_a_file_of_other_arrays_is_no_generator(tmp_path):
    np.savez(tmp_path / "other.npz", np.zeros((5, 5, 1, 4)))
    with pytest.raises(InputError, match="train_generator"):
        ganmark.Generator.read(tmp_path / "other.npz")


def test_training_resumes_and_its_generator_marks(tmp_path):
    class Stop(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 1:
                raise KeyboardInterrupt

    pictures = np.stack([PHOTO[top : top + 96, 200:296] for top in range(0, 300, 50)])
    settings = ganmark.TrainingSettings(image_size=32, epochs=3, batch_size=3)
    options = {"checkpoint_dir": tmp_path / "checkpoint", "verbose": 0}
    with pytest.raises(KeyboardInterrupt):
        ganmark.train_generator(pictures, settings, callbacks=[Stop()], **options)
    history = keras.callbacks.History()
    generator = ganmark.train_generator(pictures, settings, callbacks=[history], **options)
    assert history.epoch == [1, 2]
    assert not np.allclose(generator.weights[4], ganmark.Generator.untrained().weights[4])
    generator.write(tmp_path / "own.npz")
    marked = ganmark.mark(
        PHOTO, SECRET, 5, refine=False, generator=ganmark.Generator.read(tmp_path / "own.npz")
    )
    assert detect.find_mark(marked, SECRET).message == 5
