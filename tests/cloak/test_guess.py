import numpy as np

import cloak
from cloak.canvas import Canvas, Sight
from cloak.encoders import resolve
from cloak.evidence import effects
from cloak.features import feature_network
from cloak.guess import first_guess
from cloak.preprocess import to_uint8, to_unit
from cloak.strength import strength_for
from cloak.transfer import transfer
from stitchmark import metrics


def test_on_brushwork_the_first_guess_beats_a_blend_that_is_as_visible():
    view = np.ascontiguousarray(cloak.Style.of("starry-night").pixels[100:267, 150:313])
    target = transfer(view, cloak.Style.of("woodcut").pixels, feature_network(None))
    sight = Sight(to_unit(view), np.ones((*view.shape[:2], 1), np.float32))
    canvas = Canvas(sight, sight, grey=False)

    def within_budget(start):
        def seen(strength):
            return to_uint8(canvas.seen(strength * start, sight))

        return seen(strength_for(0.05, lambda strength: metrics.lpips(view, seen(strength)))[0])

    guess = first_guess(canvas, to_unit(target))
    guessed = within_budget(guess)
    blended = within_budget(0.15 * canvas.coordinates(to_unit(target) - sight.image))
    ours, plain = effects(resolve("sd"), view, target, guessed, blended, stepped=lambda: None)
    assert ours > 1.15 * plain > 0
    # No cast in the guess itself. Masking and clipping it can still move the mean by a level or more.
    assert 255 * np.abs(guess.mean((0, 1))).max() < 0.5
