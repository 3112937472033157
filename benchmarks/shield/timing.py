"""Time the whole `shield` command, from a cold start, and print its verdict.

python -m benchmarks.shield.timing SOURCE OUT_NAME [--no-check]
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import held_out


def main(source, out_name, *flags):
    with TemporaryDirectory() as folder:
        held_out.secret(1).save(secret := Path(folder, "secret"))
        command = ["stitchmark", "shield", source, "--secret", secret, "--out", Path(folder, out_name)]
        start = time.perf_counter()
        code = subprocess.run([*command, *flags], check=False).returncode
        print(f"exit code {code} after {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
