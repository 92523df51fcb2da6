"""Run every benchmark, or the named ones: python -m benchmarks [NAME...] [--data FOLDER].

Each is a module here with a function `run(data)`; `data` is the folder of public data, or None.
"""

import argparse
import importlib
import os
import platform
from pathlib import Path

import jax

NEED_DATA = ["ising_map", "books", "binarization", "denoising", "calibration", "unknown_camera", "formats"]
NEED_DATA += ["learned_books", "ocr", "learned_pages", "readable", "thumbnails"]
NAMES = ["quadratic_map", "own_prior", "batch", "patch_search", "gibbs", "gaussian_posterior", "methods", "commands"]
NAMES += ["archive", "large_pages", "everyday", *NEED_DATA]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--data", type=Path, help="the folder that holds books/ and binarization/")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark named {', '.join(unknown)}")
    device = jax.devices()[0].device_kind
    print(f"jax {jax.__version__}, Python {platform.python_version()}, {device}, {os.cpu_count()} cores")
    for name in arguments.names or NAMES:
        if name in NEED_DATA and arguments.data is None:
            print(f"\n{name} is skipped: give --data FOLDER.")
            continue
        importlib.import_module(f"benchmarks.{name}").run(arguments.data)
