"""Arrays of any channel layout and number type become (height, width, 3) uint8 RGB.

An image that is deeper than 8 bits rarely fills the range of its type: a thermal camera may use 200 of 65,536 values.
So it is stretched over its own range. Only an 8-bit image that is held in a wider type keeps its values.
"""

import cv2
import numpy as np

RGB_CHANNELS = 3
GREY_AND_ALPHA_CHANNELS = 2
MAX_CHANNELS = 4  # RGB and alpha
MAX_BYTE = 255
MAX_UINT16 = 65535

MEDIAN_WINDOW = 3  # pixels. The filter removes hot pixels and dead lines, and keeps objects of this size
OUTLIER_DISTANCE = 0.5  # a value is an outlier if it lies this share of the filtered range outside that range
FLOAT_WHITES = (1, MAX_BYTE)  # the values that white has in an 8-bit image that is held as floats
MAX_OVERSHOOT = 0.05  # past black and white, as resampling leaves it
MIN_PHOTO_RANGE = 0.25  # the share of black to white that a resampled 8-bit image must span to be taken for one
MAX_FLOAT32 = float(np.finfo(np.float32).max)
FILL_VALUES = (0, -9999, -32768, 2**14 - 1, 2**15 - 1, MAX_UINT16, -MAX_FLOAT32, MAX_FLOAT32)
FILL_DISTANCE = 8  # a fill value marks missing or saturated pixels if it lies this many ranges outside the rest
FILL_MARGIN = 0.1  # the share of the range that is added on its side, so that it still differs from the rest


def array_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert an array in RGB order to (height, width, 3) uint8, or raise ValueError.

    Its shape is (h, w), (h, w, 1 to 4) or (1, 3 or 4, h, w). All channels are stretched alike. Alpha is dropped,
    unless the whole picture is in it.
    """
    pixels = _channels_last(pixels)
    channels = pixels.shape[-1]
    if channels < RGB_CHANNELS:
        rgb = _to_uint8(pixels[..., :1]).repeat(RGB_CHANNELS, axis=-1)
    else:
        rgb = np.ascontiguousarray(_to_uint8(pixels[..., :RGB_CHANNELS]))
    has_alpha = channels in (GREY_AND_ALPHA_CHANNELS, MAX_CHANNELS)
    if has_alpha and _is_flat(rgb) and not _is_flat(pixels[..., -1]):
        return _on_contrasting_background(rgb, _to_uint8(pixels[..., -1:]))
    return rgb


def _is_flat(pixels: np.ndarray) -> bool:
    """Tell whether all pixels are alike. For nearly every image, the middle row settles that."""
    first = pixels[0, 0]
    middle_row = pixels[len(pixels) // 2]
    return bool((middle_row == first).all() and (pixels == first).all())


def _on_contrasting_background(rgb: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Show a drawing in one colour, such as a signature, which would vanish without its (height, width, 1) alpha."""
    is_dark = rgb[0, 0].mean() < MAX_BYTE / 2
    background = MAX_BYTE if is_dark else 0
    opacity = alpha / np.float32(MAX_BYTE)
    blended = rgb * opacity + background * (1 - opacity)
    return np.rint(blended).astype(np.uint8)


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
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"pixels must be numbers, not {pixels.dtype}")
    with np.errstate(over="ignore"):
        values = pixels.astype(np.float32, order="C")
        black, white = _black_and_white(values, pixels.dtype)
        values -= black
        values *= MAX_BYTE / (white - black)
    np.fmax(values, 0, out=values)  # this also makes NaN black
    np.fmin(values, MAX_BYTE, out=values)
    return np.rint(values).astype(np.uint8)


def _black_and_white(values: np.ndarray, dtype: np.dtype) -> tuple[float, float]:
    """Return the values that become 0 and 255, for float32 `values` that were given as `dtype`."""
    values = _with_gaps_filled(values)
    low, high = _range_without_outliers(values)
    is_integer = np.issubdtype(dtype, np.integer)
    is_16_bit = is_integer and dtype.itemsize == 2
    if not is_integer:
        for white in FLOAT_WHITES:
            if _is_8_bit_image(values, low, high, white, dtype):
                return 0, white
    elif not is_16_bit and low >= 0 and high <= MAX_BYTE:  # such as an array made from Python's integers
        return 0, MAX_BYTE
    if low < high:
        return _range_without_fill(values, low, high)
    return 0, MAX_UINT16  # one flat value has no range of its own


def _with_gaps_filled(values: np.ndarray) -> np.ndarray:
    """Replace NaN and infinity, which mark missing measurements, by a value that does not widen the range."""
    is_finite = np.isfinite(values)
    if is_finite.all():
        return values
    if not is_finite.any():
        raise ValueError("none of its values is a finite number")
    return np.where(is_finite, values, np.median(values[is_finite]))


def _range_without_outliers(values: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest value, apart from isolated pixels that lie far outside the rest."""
    # The filter's own border repeats the outermost line, and so would keep a dead one.
    mirrored = cv2.copyMakeBorder(values, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    filtered = cv2.medianBlur(mirrored, MEDIAN_WINDOW)[1:-1, 1:-1]
    low = float(filtered.min())
    high = float(filtered.max())
    if low < high:  # otherwise the isolated pixels are all that there is to see
        margin = OUTLIER_DISTANCE * (high - low)
        values = values[(values >= low - margin) & (values <= high + margin)]
    return float(values.min()), float(values.max())


def _range_without_fill(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Narrow a range that a black border, an area without data or a saturated spot has made far too wide."""
    fills = [end for end in (low, high) if end in FILL_VALUES]
    if not fills:
        return low, high
    rest = values[(values >= low) & (values <= high) & ~np.isin(values, fills)]
    span = float(np.ptp(rest)) if rest.size else 0
    if not span:
        return low, high
    if rest.min() - low > FILL_DISTANCE * span:
        low = float(rest.min()) - FILL_MARGIN * span
    if high - rest.max() > FILL_DISTANCE * span:
        high = float(rest.max()) + FILL_MARGIN * span
    return low, high


def _is_8_bit_image(values: np.ndarray, low: float, high: float, white: float, dtype: np.dtype) -> bool:
    """Tell whether floats from `low` to `high` are an ordinary image on a scale from 0 to `white`."""
    if low < -MAX_OVERSHOOT * white or high > (1 + MAX_OVERSHOOT) * white:
        return False
    if low == high or high - low >= MIN_PHOTO_RANGE * white:
        return True
    # A narrow range is a dark or pale image if it has only 8-bit levels. Otherwise it is a measurement.
    inliers = values[(values >= low) & (values <= high)]
    levels = inliers.clip(0, white) * (MAX_BYTE / white)
    precision = np.finfo(np.float16 if dtype == np.float16 else np.float32).eps
    return np.allclose(levels, np.rint(levels), rtol=2 * precision, atol=0)
