"""One small call of each public pipeline, which a spawned worker can import."""

from functools import cache

import torch

import gesturetorch as gt
from gesturetorch import nn, ops
from gesturetorch.data.synthetic import synthetic_hands
from tests.rasters import noise

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def photos(device="cpu"):
    hands = synthetic_hands(2, size=(64, 80), seed=3)
    return hands.images.to(device), hands.masks.to(device), hands.boxes.to(device)


def rough_logits(masks):
    """Logits that are right but for a shift of two pixels."""
    return masks.roll(2, -1) * 4.0 - 2


def training_photos():
    hands = synthetic_hands(6, ["hand_open", "hand_closed"], size=(64, 80))
    return hands.images, hands.labels


@cache
def recognizer(classifier="svm"):
    """Shared between tests: copy it before changing it."""
    return gt.GestureRecognizer(classifier).fit(*training_photos())


def _edit(images, masks, boxes, model):
    editor = gt.InteractiveSegmenter(images[0], box=boxes[0])
    return editor.add_dot(40, 32), editor.add_dot(40, 20, foreground=False), editor.undo()


def _cut(images, masks, boxes, model):
    return ops.min_cut(rough_logits(masks), noise(2, 4, 64, 80).to(masks.device) / 255)


def _mixture(images, masks, boxes, model):
    points = images.flatten(2).mT.float() / 255
    mixture = ops.fit_gmm(points, 3, sample_weights=masks.flatten(1))
    return *mixture, mixture.log_likelihood(points)


def _predict(images, masks, boxes, model):
    prediction = model.predict(images)
    return prediction.probabilities, prediction.boxes, model.segment(images)


def _track(images, masks, boxes, model):
    tracker = gt.HandTracker(eager=True)
    return [tracker.update(images.roll(2 * step, -1)).boxes for step in range(3)]


def _transform(images, masks, boxes, model):
    image = nn.transforms.ReplaceBackground(0.5)(nn.transforms.CropToHand(48)(images[0]))
    return [part.as_subclass(torch.Tensor) for part in nn.transforms.Segment()(image)]


CALLS = {
    "segment_hands": lambda images, masks, boxes, model: gt.segment_hands(images / 255),
    "paper": lambda images, masks, boxes, model: gt.segment_hands(images, "paper"),
    "grabcut": lambda images, masks, boxes, model: gt.grabcut(images, boxes),
    "refine": lambda images, masks, boxes, model: gt.refine(images, rough_logits(masks)),
    "gibbs": lambda images, masks, boxes, model: nn.GibbsLoss()(images, rough_logits(masks)),
    "editor": _edit,
    "min_cut": _cut,
    "fit_gmm": _mixture,
    "recognizer": _predict,
    "tracker": _track,
    "transforms": _transform,
}


def call(name, model, device="cpu"):
    return CALLS[name](*photos(device), model)


class EveryCall(torch.utils.data.Dataset):
    def __init__(self, model):
        self.model = model

    def __len__(self):
        return len(CALLS)

    def __getitem__(self, index):
        return call(list(CALLS)[index], self.model)
