"""Train a small network on masks that gesturetorch made, with no true mask in its training.

    python examples/train_on_masks.py [FOLDER] [--epochs 8]

FOLDER holds photos of hands. Without it, synthetic ones are drawn, and the network is also scored
against their true masks.
"""

import argparse

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

import gesturetorch as gt
from gesturetorch.data.synthetic import synthetic_hands

SIDE = 64
NORMALISATION = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
NORMALISE = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(**NORMALISATION)])


class SegmentedPhotos(Dataset):
    """Each photo is segmented once. Its mask then follows it through the augmentation."""

    def __init__(self, photos: list[Tensor]):
        self.pairs = list(zip(photos, gt.segment_hands(photos, include_forearm=True), strict=True))
        self.augment = v2.Compose(
            [
                v2.RandomResizedCrop(SIDE, scale=(0.5, 1)),
                v2.RandomHorizontalFlip(),
                NORMALISE,
            ]
        )

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        photo, mask = self.pairs[index]
        return self.augment(photo, tv_tensors.Mask(mask))


def small_network() -> nn.Module:
    """From ``(B, 3, H, W)`` images to ``(B, H, W)`` logits."""
    layers: list[nn.Module] = []
    for channels, stride, dilation in [(3, 2, 1), (16, 1, 2), (16, 1, 4)]:
        convolution = nn.Conv2d(channels, 16, 3, stride, dilation, dilation)
        layers += [convolution, nn.BatchNorm2d(16), nn.ReLU()]
    upsample = nn.Upsample(scale_factor=2, mode="bilinear")
    return nn.Sequential(*layers, nn.Conv2d(16, 1, 1), upsample, nn.Flatten(1, 2))


def train(network: nn.Module, dataset: Dataset, epochs: int, device: str) -> None:
    loader = DataLoader(dataset, batch_size=8, shuffle=True)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for epoch in range(1, epochs + 1):
        losses = []
        for images, masks in loader:
            logits = network(images.to(device))
            loss = F.binary_cross_entropy_with_logits(logits, masks.to(logits))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        print(f"epoch {epoch}: loss {torch.stack(losses).mean():.4f}")


@torch.inference_mode()
def score_on_new_hands(network: nn.Module, device: str) -> None:
    hands = synthetic_hands(64, size=(SIDE, SIDE), seed=1)
    images, truths = hands.images.to(device), hands.masks.to(device)
    logits = network.eval()(NORMALISE(images))
    results = {
        "segment_hands": gt.segment_hands(images, include_forearm=True),
        "network": logits > 0,
        "network and refine": gt.refine(images, logits),
    }
    for name, masks in results.items():
        iou = gt.evaluation.iou(masks, truths)
        print(f"{name}: IoU {iou.mean():.3f} on new synthetic hands")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="photos of hands, which are held in memory")
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)

    if options.folder is None:
        photos = list(synthetic_hands(128, size=(SIDE, SIDE)).images)
    else:
        photos = [image for image, _ in gt.data.ImageFolder(options.folder, max_side=2 * SIDE)]
    if not photos:
        parser.error(f"{options.folder} holds no photos")
    network = small_network().to(device)
    train(network, SegmentedPhotos(photos), options.epochs, device)
    if options.folder is None:
        score_on_new_hands(network, device)


if __name__ == "__main__":
    main()
