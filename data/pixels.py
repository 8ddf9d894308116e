"""Arrays of any channel layout and number type become (height, width, 3) uint8 RGB."""

import numpy as np

RGB_CHANNELS = 3
MAX_CHANNELS = 4  # RGB and alpha
MAX_BYTE = 255


def array_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert an array in RGB order to (height, width, 3) uint8, or raise ValueError.

    Its shape is (h, w), (h, w, 1 to 4) or (1, 3 or 4, h, w). Alpha is dropped, 16-bit values keep their upper byte, and
    floats run from 0 to 1 or, if any is larger, to 255.
    """
    pixels = _channels_last(pixels)
    if pixels.shape[-1] < RGB_CHANNELS:
        grey = _to_uint8(pixels[..., :1])
        return grey.repeat(RGB_CHANNELS, axis=-1)
    rgb = _to_uint8(pixels[..., :RGB_CHANNELS])
    return np.ascontiguousarray(rgb)


def _channels_last(pixels: np.ndarray) -> np.ndarray:
    """Return a view of shape (height, width, 1 to 4)."""
    if pixels.size and pixels.ndim == 2:
        return pixels[..., None]
    if pixels.size and pixels.ndim == 3:
        first, _, last = pixels.shape
        if last <= MAX_CHANNELS:
            return pixels
        if first in (1, RGB_CHANNELS, MAX_CHANNELS):
            return np.moveaxis(pixels, 0, -1)
    raise ValueError(f"expected an array of (height, width) or (height, width, 1 to 4 channels), not {pixels.shape}")


def _to_uint8(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if np.issubdtype(pixels.dtype, np.uint16):
        return (pixels >> 8).astype(np.uint8)
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"pixels must be numbers, not {pixels.dtype}")
    low = float(pixels.min())
    high = float(pixels.max())
    if not (low >= 0 and high <= MAX_BYTE):
        raise ValueError(f"its {pixels.dtype} values run from {low:g} to {high:g}; scale them to uint8")
    if high <= 1 and not np.issubdtype(pixels.dtype, np.integer):
        pixels = pixels * float(MAX_BYTE)
    return np.rint(pixels).astype(np.uint8)
