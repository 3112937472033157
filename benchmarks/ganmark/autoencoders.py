"""Whether the default mark is found after one trip through Stable Diffusion's or SDXL's autoencoder.

python -m benchmarks.ganmark.autoencoders DATA WALLPAPERS PEERS_PYTHON

The pictures are marked at 480 px, where an autoencoder does more harm than at a larger size.
"""

import subprocess
import sys
from pathlib import Path

import detect
import ganmark
from benchmarks import held_out
from stitchmark.imagefile import read_pixels

AUTOENCODERS = ("stabilityai/sdxl-vae", "stabilityai/sd-vae-ft-mse")
SECRET = held_out.secret(1)


def small_marked(path):
    original = held_out.web_sized(path, 480)
    return held_out.cached("marked-480", path, lambda: ganmark.mark(original, SECRET, held_out.MESSAGE))


def main(data, wallpapers, peers_python):
    kinds = held_out.with_small_photos(data, wallpapers).values()
    files = [small_marked(paths[place]) for place in (1, 7) for paths in kinds]
    for model in AUTOENCODERS:
        (folder := held_out.CACHE / model).mkdir(parents=True, exist_ok=True)
        judge = [peers_python, Path(__file__).with_name("pytorch_judges.py"), "autoencode", model, folder]
        with subprocess.Popen([*judge, *files], stdout=subprocess.PIPE, text=True) as trips:
            for file, line in zip(files, trips.stdout, strict=True):
                finding = detect.find_mark(copy := read_pixels(line.strip()), SECRET)
                print(
                    f"{model}, {file.stem}: {ganmark.psnr(read_pixels(file), copy):.1f} dB, "
                    f"found {finding.found}, score {finding.score:.1f}, message {finding.message}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
