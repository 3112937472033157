from .identity import Identity as Identity
from .signing import Changes as Changes
from .signing import sign as sign
from .validation import Credentials as Credentials
from .validation import load_trusted as load_trusted
from .validation import read_credentials as read_credentials
from .validation import signed_data_mining as signed_data_mining
