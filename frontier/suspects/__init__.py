"""Turn a suspect model, wherever it runs, into predicted labels."""

from frontier.suspects.keras_file import load_keras
from frontier.suspects.opening import open_suspect
from frontier.suspects.suspect import Suspect

__all__ = ["Suspect", "load_keras", "open_suspect"]
