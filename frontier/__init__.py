"""Watermark a classifier by adversarial frontier stitching, and verify a suspect through its answers alone.

After Le Merrer, Pérez and Trédan, "Adversarial Frontier Stitching for Remote Neural Network Watermarking".
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
