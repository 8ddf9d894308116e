"""Images are read as RGB. A network with one input channel takes them in grey."""

from torch import Tensor

GREY_CHANNELS = 1
RGB_CHANNELS = 3
RED_SHARE, GREEN_SHARE, BLUE_SHARE = 0.299, 0.587, 0.114  # as in Darknet and OpenCV


def in_channels(images: Tensor, channels: int) -> Tensor:
    """Return (batch, 3, height, width) RGB in grey if `channels` is 1. Any other input is returned as it is."""
    if channels != GREY_CHANNELS or images.shape[1] != RGB_CHANNELS:
        return images
    red, green, blue = images.float().split(1, dim=1)
    grey = RED_SHARE * red + GREEN_SHARE * green + BLUE_SHARE * blue
    return grey.to(images.dtype)
