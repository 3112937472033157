"""How visible a mark is."""

from stitchmark.metrics import lpips, psnr, ssim

__all__ = ["lpips", "psnr", "ssim"]
