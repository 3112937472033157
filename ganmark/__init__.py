"""An invisible, secret-keyed image mark from a GAN, refined with FGSM.

Names are imported on first use, so that `detect` reads the mark's format without loading TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
