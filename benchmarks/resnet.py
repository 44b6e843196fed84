"""resnet18 (He et al., 2016), with torchvision's names, for wgtensor and PyTorch alike."""

from collections import OrderedDict


def resnet18(lib):
    nn = lib.nn

    def convolution(inputs, outputs, size, stride):
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
            self.conv2, self.bn2 = convolution(outputs, outputs, 3, 1), nn.BatchNorm2d(outputs)
            self.downsample = nn.Identity()
            if stride > 1:
                shortcut = convolution(inputs, outputs, 1, stride)
                self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

        def forward(self, x):
            hidden = self.bn1(self.conv1(x)).relu()
            return (self.bn2(self.conv2(hidden)) + self.downsample(x)).relu()

    layers = OrderedDict(conv1=convolution(3, 64, 7, 2), bn1=nn.BatchNorm2d(64), relu=nn.ReLU())
    layers["maxpool"] = nn.MaxPool2d(3, 2, 1)
    for number, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{number}"] = nn.Sequential(Block(inputs, outputs), Block(outputs, outputs))
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    return nn.Sequential(layers)
