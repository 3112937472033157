from .apply import ProtectedFile as ProtectedFile
from .apply import apply_file as apply_file
from .seal import is_sealed as is_sealed
