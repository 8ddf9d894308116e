"""The layers that a Darknet .cfg needs beyond those of model YAML."""

from torch import Tensor, nn
from torch.nn import functional

from ..blocks import Conv

DARKNET_BATCH_NORM_EPS = 1e-5


class DarknetConv(Conv):
    """A unit with an activation of its own, and a bias in place of BatchNorm unless `normalize`."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int, groups: int, normalize: bool, activation: nn.Module
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, groups=groups)
        self.bn.eps = DARKNET_BATCH_NORM_EPS  # type: ignore[assignment]
        self.act = activation
        if not normalize:
            self.conv, self.bn = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups), nn.Identity()


class DarknetPool(nn.Module):
    """A max pool that divides the size by exactly its stride. An even window reaches further right and down."""

    def __init__(self, window: int, stride: int) -> None:
        super().__init__()
        self.window, self.stride = window, stride
        self.pool = nn.MaxPool2d(window, stride, (window - 1) // 2)

    def forward(self, x: Tensor) -> Tensor:
        if self.window % 2 == 0 and self.stride == 1:  # a repeated edge never changes a maximum; zeros would
            x = functional.pad(x, (0, 1, 0, 1), mode="replicate")
        return self.pool(x)


class Shortcut(nn.Module):
    """The sum of two maps. It has the first one's channels, and only those that both have are added."""

    def __init__(self, first_channels: int, second_channels: int, activation: nn.Module) -> None:
        super().__init__()
        self.missing = first_channels - second_channels
        self.act = activation

    def forward(self, maps: list[Tensor]) -> Tensor:
        first, second = maps
        if self.missing > 0:
            second = functional.pad(second, (0, 0, 0, 0, 0, self.missing))
        elif self.missing < 0:
            second = second[:, : self.missing]
        return self.act(first + second)
