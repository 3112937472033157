"""`--custom-layers`: the user's own Keras code, which a `.keras` file names but does not hold."""

import argparse
import importlib
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from stitchmark.errors import InputError


def add_custom_layers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--custom-layers",
        action="append",
        default=[],
        metavar="FILE.py|MODULE",
        help="your own code that defines the model's custom layers; it is run, so never name a suspect's",
    )


def import_custom_layers(sources: Iterable[str]) -> None:
    """Import each file or module, and let Keras load what it offers."""
    for source in sources:
        import keras

        module = _import(source)
        listed = getattr(module, "__all__", ())
        # A suspect's file could call any function that Keras knows by name, so functions must be listed.
        for name, value in vars(module).items():
            is_own_class = isinstance(value, type) and not value.__module__.startswith("keras.")
            if name in listed or (is_own_class and hasattr(value, "from_config")):
                keras.saving.get_custom_objects()[name] = value


def _import(source: str) -> ModuleType:
    """As Python would for a script, a file's folder comes first in the search path."""
    path = Path(source)
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise InputError(f"{source} is not a file.")
    folder, name = (path.absolute().parent, path.stem) if is_file else (Path.cwd(), source)
    sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(name)
    except Exception as error:
        raise InputError(f"{source} does not import: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(folder))
    if is_file and not path.samefile(getattr(module, "__file__", None) or folder):
        raise InputError(f"Another module is already called {name}. Rename {source}.")
    return module
