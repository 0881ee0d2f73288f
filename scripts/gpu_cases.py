"""What gpu_check.py compares between a GPU and the CPU, and how closely each must agree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor

import gesturetorch as gt
from gesturetorch import ops
from gesturetorch.data.synthetic import (
    PAPER_GESTURES,
    SyntheticHands,
    synthetic_clip,
    synthetic_hands,
)
from gesturetorch.evaluation.overlap import iou
from gesturetorch.ops.geodesic import geodesic_distance
from gesturetorch.ops.gmm import fit_gmm
from gesturetorch.ops.resample import PackedImages
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND
from gesturetorch.recognition.sparse import SparseClassifier
from gesturetorch.recognition.svm import LinearSVM
from gesturetorch.segmentation import energy

Comparison = Callable[[Tensor, Tensor], tuple[bool, str]]


@dataclass(frozen=True)
class Case:
    """A call on CPU tensors, to repeat on a device. ``on_device`` replaces ``run`` there."""

    name: str
    run: Callable[..., Tensor]
    inputs: tuple[Tensor, ...]
    compare: Comparison
    on_device: Callable[..., Tensor] | None = None


def equal(result: Tensor, expected: Tensor) -> tuple[bool, str]:
    return torch.equal(result, expected), f"{int((result != expected).sum())} values differ"


def close(result: Tensor, expected: Tensor, tolerance: float = 1e-5) -> tuple[bool, str]:
    error = float((result - expected).abs().max() / expected.abs().max().clamp_min(1))
    return error <= tolerance, f"error {error:.1e}, limit {tolerance:.0e}"


def overlapping(result: Tensor, expected: Tensor, limit: float = 0.999) -> tuple[bool, str]:
    worst = float(iou(result, expected).min())
    return worst >= limit and bool(expected.any()), f"lowest IoU {worst:.4f}, limit {limit}"


# The networks run in half precision on CUDA, and in single precision on a CPU.
overlapping_after_network = partial(overlapping, limit=0.97)


def loose_boxes(masks: Tensor) -> Tensor:
    """Boxes as a user draws them: a little outside the object, and never the whole image."""
    height, width = masks.shape[-2:]
    boxes = ops.mask_boxes(masks) + height // 30 * torch.tensor([-1, -1, 1, 1])
    return boxes.clamp_min(2).minimum(torch.tensor([width - 2, height - 2] * 2))


def first_graph(images: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The full-size graph of GrabCut's first round, its hardest: all of the box is free."""
    inside = ops.box_masks(boxes, images.shape[-2:])
    colours, stride = images.flatten(2).mT.float(), 1 + inside[0].numel() // 5000
    foreground, background = (
        fit_gmm(colours[:, ::stride], sample_weights=side.flatten(1)[:, ::stride].float())
        for side in (inside, ~inside)
    )
    preference = foreground.log_likelihood(colours) - background.log_likelihood(colours)
    steps = energy.colour_steps(images)
    weights = energy.contrast_weights(steps * energy.contrast_scale(steps).view(-1, 1, 1, 1), 50)
    seeds = (~inside).byte() * BACKGROUND
    return energy.terminals(preference.view_as(inside), seeds), energy.links(weights)


def cases(hands: SyntheticHands) -> Iterator[Case]:
    yield from _cut_cases(hands)
    yield from _op_cases(hands)
    yield from _detection_cases(hands)
    yield from _segmentation_cases(hands)
    yield from _classifier_cases()
    yield from _recognizer_cases()


def _cut_cases(hands: SyntheticHands) -> Iterator[Case]:
    terminal, edges = first_graph(hands.images, loose_boxes(hands.masks))

    def directed(terminal: Tensor, edges: Tensor) -> Tensor:
        return ops.min_cut(terminal, edges, reverse_edges=edges.flip(0) // 2)

    def warm(terminal: Tensor, edges: Tensor) -> Tensor:
        return ops.max_flow(terminal, edges, flow=ops.max_flow(terminal - 99, edges).flow).mask

    yield Case("min_cut", ops.min_cut, (terminal, edges), equal)
    yield Case("min_cut, 4-connected", ops.min_cut, (terminal, edges[:, :2]), equal)
    yield Case("min_cut, directed", directed, (terminal, edges), equal)
    yield Case("min_cut, float", ops.min_cut, (terminal / 256, edges / 256), equal)
    yield Case("max_flow, warm start", warm, (terminal, edges), equal)
    tensor_cut = partial(ops.min_cut, backend="tensor")
    yield Case("min_cut, tensor back end", ops.min_cut, (terminal, edges), equal, tensor_cut)


def _op_cases(hands: SyntheticHands) -> Iterator[Case]:
    images = hands.images
    noise = torch.rand(hands.masks.shape, generator=torch.Generator().manual_seed(0))
    masks = hands.masks ^ (noise < 0.2)
    for op in (
        ops.rgb_to_gray,
        ops.rgb_to_hsv,
        ops.rgb_to_ycbcr,
        ops.skin_distance,
        ops.skin_score,
    ):
        yield Case(op.__name__, op, (images / 255,), close)
    for op in (ops.skin_ellipse, ops.skin_hsv):
        yield Case(op.__name__, op, (images,), equal)
    for op in (ops.dilate, ops.erode, ops.closing, ops.opening, ops.median):
        yield Case(op.__name__, partial(op, size=3), (masks,), equal)
    for op in (ops.connected_components, ops.largest_component, ops.fill_holes, ops.mask_boxes):
        yield Case(op.__name__, op, (masks,), equal)
    yield Case("component_areas", ops.component_areas, (ops.connected_components(masks),), equal)
    yield Case("box_masks", partial(ops.box_masks, size=masks.shape[1:]), (hands.boxes,), equal)
    yield Case("distance_transform", ops.distance_transform, (hands.masks,), close)
    yield Case("nearest_background", lambda x: ops.nearest_background(x).index, (masks,), equal)
    lengths = energy.colour_steps(images).sqrt().int()
    yield Case("geodesic_distance", geodesic_distance, (noise < 0.002, lengths), equal)
    yield Case("hog", ops.hog, (images,), close)
    yield Case("hu_moments", ops.hu_moments, (hands.masks,), close)
    yield Case("fit_gmm", lambda x: fit_gmm(x).means, (images.flatten(2).mT.float(),), close)


def _detection_cases(hands: SyntheticHands) -> Iterator[Case]:
    inputs = (hands.images,)

    def crop_boxes(images: Tensor, boxes: Tensor) -> Tensor:
        indices = torch.arange(len(images), device=images.device)
        return PackedImages.pack([images]).crop_and_resize(indices, boxes * 1.3 - 9, (40, 56))

    def segment_mixed_sizes(images: Tensor) -> Tensor:
        crops = [image[:, 3 * index :, 5 * index :] for index, image in enumerate(images)]
        return torch.cat([mask.flatten() for mask in gt.segment_hands(crops)])[None]

    def get_field(name: str, images: Tensor) -> Tensor:
        return torch.cat([getattr(x, name) for x in gt.detect_hands(images, max_hands=1)])

    yield Case("crop_and_resize", crop_boxes, (hands.images, hands.boxes), equal)
    for name in ("boxes", "keypoints", "scores", "handedness", "quality"):
        compare = partial(close, tolerance=0.02)
        yield Case(f"detect_hands, {name}", partial(get_field, name), inputs, compare)
    calls = {
        "detect_hands, masks": partial(get_field, "masks"),
        "segment_hands": gt.segment_hands,
        "segment_hands, forearms": partial(gt.segment_hands, include_forearm=True),
        "segment_hands, mixed sizes": segment_mixed_sizes,
    }
    for name, run in calls.items():
        yield Case(name, run, inputs, overlapping_after_network)
    mixed = partial(_low_precision, gt.segment_hands)
    yield Case(
        "segment_hands, TF32, autocast", gt.segment_hands, inputs, overlapping_after_network, mixed
    )


def _segmentation_cases(hands: SyntheticHands) -> Iterator[Case]:
    images, boxes = hands.images, loose_boxes(hands.masks)
    seeds = ops.erode(hands.masks, 5) * FOREGROUND + ~ops.dilate(hands.masks, 21) * BACKGROUND

    def edited(image: Tensor, seeds: Tensor) -> Tensor:
        editor = gt.InteractiveSegmenter(image)
        editor.add_seeds(seeds)
        return editor.add_dot(image.shape[2] / 2, image.shape[1] / 2)

    def tracked(frames: Tensor) -> Tensor:
        tracker = gt.HandTracker(eager=True)
        return [tracker.update(frame).masks[0] > 0.5 for frame in frames][-1]

    calls = {
        "HandTracker": (tracked, (synthetic_clip("5", frames=8).frames,)),
        "grabcut, boxes": (gt.grabcut, (images, boxes)),
        "grabcut, seeds": (lambda x, seeds: gt.grabcut(x, seeds=seeds), (images, seeds.byte())),
        "grabcut, paper": (partial(gt.grabcut, preset="paper"), (images, boxes)),
        "segment_hands, paper": (partial(gt.segment_hands, preset="paper"), (images,)),
        "refine": (gt.refine, (images, hands.masks.roll(2, -1) * 4.0 - 2)),
        "InteractiveSegmenter": (edited, (images[0], seeds[0].byte())),
    }
    for name, (run, inputs) in calls.items():
        yield Case(name, run, inputs, overlapping)
    mixed = partial(_low_precision, gt.grabcut)
    yield Case("grabcut, TF32, autocast", gt.grabcut, (images, boxes), overlapping, mixed)


def _classifier_cases() -> Iterator[Case]:
    generator = torch.Generator().manual_seed(0)
    targets = torch.arange(60) % 3
    features = torch.randn(60, 24, generator=generator) + 5 * torch.eye(3, 24)[targets]
    for kind in (LinearSVM, SparseClassifier):

        def trained(features: Tensor, targets: Tensor, kind: type = kind) -> Tensor:
            return kind().fit(features, targets)(features).argmax(1)

        yield Case(f"{kind.__name__}, training", trained, (features, targets), equal)
        scores = partial(_scores, kind().fit(features, targets))
        yield Case(f"{kind.__name__}, scores", scores, (features,), close)


def _recognizer_cases() -> Iterator[Case]:
    photos = synthetic_hands(6, PAPER_GESTURES[:2], size=(64, 64))
    inputs = (photos.images,)

    def train(images: Tensor, preset: str) -> torch.nn.Module:
        return gt.GestureRecognizer(preset=preset).fit(images, photos.labels)

    # Training is iterative, so only labels must agree between models trained on two devices.
    def labels_here(images: Tensor, preset: str) -> Tensor:
        return train(images, preset)(images).argmax(1)

    for preset in ("default", "paper"):
        model, name = cache(partial(train, photos.images, preset)), f"GestureRecognizer, {preset}"

        def predicted(images: Tensor, model: Callable = model) -> Tensor:
            return model().predict(images).probabilities

        def labels(images: Tensor, predicted: Callable = predicted) -> Tensor:
            return predicted(images).argmax(1)

        yield Case(f"{name}, predict", predicted, inputs, close)
        yield Case(f"{name}, TF32", predicted, inputs, close, partial(_low_precision, predicted))
        yield Case(
            f"{name}, segment", lambda x, m=model: m().segment(x), inputs, overlapping_after_network
        )
        yield Case(f"{name}, fit", labels, inputs, equal, partial(labels_here, preset=preset))


def _scores(model: torch.nn.Module, inputs: Tensor) -> Tensor:
    return model.to(inputs.device)(inputs).detach()


def _low_precision(run: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast(inputs[0].device.type):
            return run(*inputs)
    finally:
        torch.set_float32_matmul_precision(precision)
