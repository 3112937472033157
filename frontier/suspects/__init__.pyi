from .keras_model import load_keras as load_keras
from .suspect import Suspect as Suspect
from .suspect import open_suspect as open_suspect
