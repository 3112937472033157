from .apply import ProtectedFile as ProtectedFile
from .apply import apply_file as apply_file
from .layers import LAYERS as LAYERS
from .seal import is_sealed as is_sealed
