"""The example classifier. Model folders name it as `demur.demo.cnn.SmallCNN`."""

from itertools import pairwise

from torch import Tensor, cat, nn


class SmallCNN(nn.Module):
    """Four convolutions on a grey image of any size."""

    def __init__(self, classes: int, width: int = 8) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in pairwise([1, width, 2 * width, 4 * width, 8 * width]):
            convolution = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
        self.features = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Linear(16 * width, 64), nn.ReLU(), nn.Linear(64, classes))

    def forward(self, images: Tensor) -> Tensor:
        maps = self.features(images).flatten(2)
        logits: Tensor = self.head(cat([maps.mean(2), maps.amax(2)], dim=1))
        return logits
