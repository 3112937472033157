"""Peak memory of `watermark` on ImageNet ResNet-18 at 224 px.

python -m benchmarks.frontier.resnet FOLDER [POINTS]   # images whose names start with their class index
"""

import re
import resource
import sys
import time
from pathlib import Path

import numpy as np

import frontier
import stitchmark
from stitchmark.data.folders import list_images
from stitchmark.networks.resnet import resnet18

folder = Path(sys.argv[1])
images = np.concatenate([batch for batch, _ in stitchmark.load(folder, image_size=224)])
labels = np.array([int(re.match(r"\d+", path.name)[0]) for path in list_images(folder, "train")[0]])
model = resnet18(input_shape=(224, 224, 3))
start = time.process_time()
key = frontier.watermark(model, (images, labels), l=int(sys.argv[2]) if sys.argv[2:] else None, verbose=2)
print(key.report, f"{time.process_time() - start:.0f} processor seconds")
print(f"p = {frontier.verify(model, key)['p_value']:.1e} on {len(key)} points")
print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")
