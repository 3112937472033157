"""What a public detector sees of one photo, and says: docs/images/detector.jpg.

python -m benchmarks.detect.public_picture DETECTOR      # from public_rates.py
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import detect
import ganmark
import stitchmark
from benchmarks import held_out
from detect.public.features import brightness
from stitchmark import edits
from stitchmark.imagefile import read_pixels

photo = read_pixels(Path(stitchmark.sample_path()).with_name("coffee.jpg"))
marked, detector = ganmark.mark(photo, held_out.secret(1)), detect.PublicDetector.load(sys.argv[1])
copies = {
    "Unmarked": photo,
    "Marked": marked,
    "Marked, mirrored, cropped, JPEG 70": edits.jpeg(edits.crop(edits.mirror(marked), 0.7), 70),
    "Another secret's mark": ganmark.mark(photo, held_out.secret(2)),
}
figure = Figure((12, 4.7), layout="constrained")
for (above, below), (name, copy) in zip(figure.subplots(2, 4).T, copies.items(), strict=True):
    secret, public = detect.find_mark(copy, held_out.secret(1)), detector.find(copy)
    above.imshow(copy)
    above.set_title(f"{name}\nwith the secret: p = {secret.p_value:.1g}", fontsize=10)
    below.imshow(detector.scorer.features(brightness(copy))[..., 1], cmap="magma", vmin=0, vmax=1.6)
    below.set_title(f"public detector: {'found' if public.found else 'not found'}", fontsize=10)
for axes in figure.axes:
    axes.axis("off")
figure.savefig(Path(__file__).parents[2] / "docs/images/detector.jpg", dpi=95)
