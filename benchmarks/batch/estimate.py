"""The time left that `stitchmark protect` shows after its first image, against the time that it then takes.

python -m benchmarks.batch.estimate EFFORT IMAGE...
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time

from stitchmark.secret import Secret

if __name__ == "__main__":
    effort, *images = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        Secret.create().save(f"{folder}/secret")
        command = [sys.executable, "-m", "stitchmark_app.main", "protect", *images, f"--effort={effort}"]
        command += [f"--secret={folder}/secret", f"--out={folder}/out"]
        ours, theirs = os.openpty()  # The bar is drawn as in a terminal.
        began, shown, text = time.monotonic(), None, ""
        with subprocess.Popen(
            command, stderr=theirs, env={**os.environ, "TQDM_NCOLS": "100", "TQDM_NROWS": "24"}
        ) as run:
            os.close(theirs)
            while not re.search(r"\d (saved|failed).*\.\s*$", text):
                text = os.read(ours, 4096).decode(errors="ignore")
                if not shown and (left := re.search(r" 1 of \d+ files.*?(\d+):(\d+) left", text)):
                    shown, then = 60 * int(left[1]) + int(left[2]), time.monotonic()
            ended = time.monotonic()
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"Shown: {shown} s. Taken: {ended - then:.0f} s ({shown / (ended - then) - 1:+.0%}).")
    busy = (usage.ru_utime + usage.ru_stime) / (ended - began)
    print(
        f"In all {ended - began:.0f} s, {busy:.2f} cores busy, {usage.ru_maxrss * 1024 / 1e9:.1f} GB at most."
    )
