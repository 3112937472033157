import numpy as np
from marked_samples import PHOTO

import cloak
from cloak.canvas import Canvas, Sight
from cloak.encoders import resolve
from cloak.evidence import effects
from cloak.features import feature_network
from cloak.guess import first_guess
from cloak.strength import strength_for
from cloak.transfer import transfer
from cloak.view import to_uint8, to_unit
from stitchmark import metrics


def test_the_first_guess_beats_a_blend_that_is_as_visible():
    view = np.ascontiguousarray(PHOTO[100:203, 250:349])
    target = transfer(view, cloak.Style.of("starry-night").pixels, feature_network(None))
    sight = Sight(to_unit(view), np.ones((*view.shape[:2], 1), np.float32))
    canvas = Canvas(sight, sight, grey=False)

    def within_budget(start):
        def seen(strength):
            return to_uint8(canvas.seen(strength * start, sight))

        return seen(strength_for(0.05, lambda strength: metrics.lpips(view, seen(strength)))[0])

    guessed = within_budget(first_guess(canvas, to_unit(target)))
    blended = within_budget(0.15 * canvas.coordinates(to_unit(target) - sight.image))
    ours, plain = effects(resolve("sd"), view, target, guessed, blended, stepped=lambda: None)
    assert ours > 1.15 * plain > 0
    assert np.abs(guessed.mean((0, 1)) - view.mean((0, 1))).max() < 1
