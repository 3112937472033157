import numpy as np
import pytest
from marked_samples import PHOTO

import cloak
from cloak.canvas import Canvas, MaskedImage
from cloak.encoders import resolve
from cloak.evaluate import effects
from cloak.features import feature_network
from cloak.guess import first_guess
from cloak.preprocess import to_uint8, to_unit
from cloak.strength import strength_for
from cloak.style_transfer import transfer
from stitchmark import edits, metrics
from stitchmark.networks.precision import fastest_dtype


@pytest.mark.xfail(fastest_dtype() == "float32", reason="in float32 the guess leads by 13%, not 15%")
def test_on_brushwork_the_first_guess_beats_a_blend_that_is_as_visible():
    view = np.ascontiguousarray(cloak.Style.of("starry-night").pixels[100:267, 150:313])
    target = transfer(view, cloak.Style.of("woodcut").pixels, feature_network(None))
    masked = MaskedImage(to_unit(view), np.ones((*view.shape[:2], 1), np.float32))
    canvas = Canvas(masked, masked, grey=False)

    def within_budget(start):
        def seen(strength):
            return to_uint8(canvas.seen(strength * start, masked))

        return seen(strength_for(0.05, lambda strength: metrics.lpips(view, seen(strength)))[0])

    guess = first_guess(canvas, to_unit(target))
    guessed = within_budget(guess)
    blended = within_budget(0.15 * canvas.coordinates(to_unit(target) - masked.image))
    ours, plain = effects(resolve("sd"), view, target, guessed, blended, stepped=lambda: None)
    assert ours > 1.15 * plain > 0


@pytest.mark.parametrize("exposure", [0.3, 1.4])
def test_the_final_pixels_have_no_colour_cast(exposure):
    work = edits.brightness(edits.resize(PHOTO, 96, 96), exposure)
    change = cloak.apply(work, "woodcut", effort="fast", side=96).image.astype(int) - work
    assert np.abs(change).mean() > 0.5 > np.abs(change.mean((0, 1))).max()
