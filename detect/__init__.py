"""Find the image mark: with the secret, or with a detector that can be published.

The public detector's names are imported on first use, since `find_mark` needs no TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
