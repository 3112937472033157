"""Wall-clock time of `find_mark` beside one reading by rivaGan. Both sides may use every core.

python -m benchmarks.detect.speed DATA PEERS_PYTHON
"""

import statistics
import subprocess
import sys
import time

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from benchmarks.detect import copies
from stitchmark import edits

RIVAGAN = """
import numpy, timeit, imwatermark
imwatermark.WatermarkDecoder.loadModel()
decoder = imwatermark.WatermarkDecoder("bits", 32)
image = numpy.random.default_rng(0).integers(0, 256, (512, 768, 3), "u1")
print(sorted(timeit.repeat(lambda: decoder.decode(image, "rivaGan"), number=1, repeat=4))[1])
"""
SECRET = held_out.secret(1)


def median_seconds(images):
    detect.find_mark(images[0], SECRET)
    times = []
    for image in images:
        start = time.perf_counter()
        detect.find_mark(image, SECRET)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(data, peers):
    rng = np.random.default_rng(0)
    pictures = [copies.covering(held_out.web_sized(path), 768, 512) for path in held_out.paintings(data)[::3]]
    marked = [ganmark.mark(picture, SECRET, 7, refine=False) for picture in pictures]
    cases = {
        "intact": marked * 3,
        "cropped to 50%": [edits.crop(picture, 0.5) for picture in marked],
        "unmarked": pictures,
        "unmarked 1080p screenshot": [copies.page(rng, pictures, 1920, 1080) for _ in range(2)],
        "unmarked 4K screenshot": [copies.page(rng, pictures, 3840, 2160) for _ in range(2)],
    }
    peer = float(subprocess.run([peers, "-c", RIVAGAN], capture_output=True, check=True).stdout)
    print(f"rivaGan at 768×512: {1000 * peer:.0f} ms")
    for name, images in cases.items():
        seconds = median_seconds(images)
        print(f"{name}: {1000 * seconds:.1f} ms, {peer / seconds:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
