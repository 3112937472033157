"""Content Credentials (C2PA): a signed statement, inside a file, of who made it and how."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
