"""The first four stages of MobileNetV4-Conv-S (Qin and others, 2024), as feature extractor."""

from torch import Tensor, nn

#: Channels of the feature maps at strides 4, 8, 16 and 32.
FEATURE_CHANNELS = (32, 64, 96, 128)

# Each block's first and middle depthwise kernel size (0 omits the layer), and hidden channels.
_STRIDE_16_BLOCKS = ((5, 5, 192), *[(0, 3, 192)] * 4, (3, 0, 384))
_STRIDE_32_BLOCKS = ((3, 3, 576), (5, 5, 512), (0, 5, 512), (0, 5, 384), (0, 3, 512), (0, 3, 512))


class ConvBlock(nn.Module):
    """Convolution, batch normalization and an optional ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
        relu: bool = True,
    ) -> None:
        super().__init__()
        padding = kernel_size // 2
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False
        )
        self.norm: nn.BatchNorm2d | None = nn.BatchNorm2d(out_channels)
        self.relu = relu

    def fold_norm(self) -> None:
        """Merge the normalization's running statistics into the convolution."""
        if self.norm is not None:
            self.conv = nn.utils.fuse_conv_bn_eval(self.conv.eval(), self.norm.eval())
            self.norm = None

    def forward(self, features: Tensor) -> Tensor:
        features = self.conv(features)
        if self.norm is not None:
            features = self.norm(features)
        return features.relu_() if self.relu else features


class InvertedBottleneck(nn.Module):
    """The universal inverted bottleneck. It is residual where it keeps the shape."""

    def __init__(
        self, in_channels: int, out_channels: int, first_kernel: int, mid_kernel: int, hidden: int
    ) -> None:
        super().__init__()
        self.residual = in_channels == out_channels
        layers = []
        if first_kernel:
            layers.append(
                ConvBlock(in_channels, in_channels, first_kernel, groups=in_channels, relu=False)
            )
        layers.append(ConvBlock(in_channels, hidden))
        if mid_kernel:
            layers.append(ConvBlock(hidden, hidden, mid_kernel, 1 if self.residual else 2, hidden))
        self.layers = nn.Sequential(*layers, ConvBlock(hidden, out_channels, relu=False))

    def forward(self, features: Tensor) -> Tensor:
        output = self.layers(features)
        return output + features if self.residual else output


class Backbone(nn.Module):
    """Maps normalized ``(B, 3, H, W)`` images to features at strides 4, 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                nn.Sequential(ConvBlock(3, 32, 3, 2), ConvBlock(32, 32, 3, 2), ConvBlock(32, 32)),
                nn.Sequential(ConvBlock(32, 96, 3, 2), ConvBlock(96, 64)),
                _build_stage(64, 96, _STRIDE_16_BLOCKS),
                _build_stage(96, 128, _STRIDE_32_BLOCKS),
            ]
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [images]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


def _build_stage(
    in_channels: int, out_channels: int, blocks: tuple[tuple[int, int, int], ...]
) -> nn.Sequential:
    return nn.Sequential(
        *(
            InvertedBottleneck(out_channels if index else in_channels, out_channels, *block)
            for index, block in enumerate(blocks)
        )
    )
