"""Hide an artwork's style from image generators, within a budget of visible change.

Names are imported on first use, so that reading `Settings` or `EFFORTS` does not load TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
