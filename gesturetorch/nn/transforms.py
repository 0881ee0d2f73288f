"""``torchvision.transforms.v2`` transforms that segment, crop to the hand and swap the background.

A sample is one RGB image, alone or nested in tuples and dicts with masks, boxes and labels. None
of these transforms draws a random number.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import PIL.Image
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from gesturetorch.detection import HandDetector
from gesturetorch.nn.normalisation import Channels, Normalisation, three_channels
from gesturetorch.nn.segmenters import GrabCut, SegmentHands, is_cropped_out
from gesturetorch.ops.boxes import check_boxes, mask_boxes
from gesturetorch.ops.checks import check_count, check_pixels, check_tensor, to_float, to_uint8
from gesturetorch.recognition.recognizer import GestureRecognizer

Picture = Tensor | PIL.Image.Image


class _MarkMasks(v2.Transform):
    """Turns plain ``bool`` maps into masks, which torchvision then moves with the image."""

    def _needs_transform_list(self, flat_inputs: list[Any]) -> list[bool]:
        return [_is_plain_mask(item) for item in flat_inputs]

    def transform(self, inpt: Tensor, params: dict[str, Any]) -> tv_tensors.Mask:
        return tv_tensors.Mask(inpt)


class _HandTransform(v2.Transform):
    """Finds the hand by the sample's boxes, else by ``model``, else by ``segment_hands``."""

    def __init__(
        self,
        model: GestureRecognizer | None,
        segmenter: SegmentHands,
        mean: Channels | None,
        std: Channels | None,
    ) -> None:
        super().__init__()
        if not isinstance(model, GestureRecognizer | None):
            raise TypeError(f"model must be a GestureRecognizer, not {type(model).__name__}")
        self.model, self.normalisation = model, Normalisation.of(mean, std)
        self.segmenter, self._mark = segmenter, _MarkMasks()

    def forward(self, *inputs: Any) -> Any:
        return super().forward(self._mark(*inputs))

    def _colours(self, items: list[Any]) -> Tensor:
        """The sample's image, as it was before ``Normalize``."""
        images = [item for item in items if _is_image(item)]
        if len(images) != 1:
            raise ValueError(f"a sample must hold one image, not {len(images)}")
        v2.query_size(items)  # Refuses masks and boxes that belong to another size.
        return check_pixels(self.normalisation.undo(_as_rgb(images[0], "image")), "images")

    def _segment(self, image: Tensor, items: list[Any]) -> Tensor:
        """``(N, H, W)`` masks for a sample with N boxes, and else one ``(H, W)`` mask."""
        boxes = _corner_boxes(items)
        if boxes is not None:
            masks = GrabCut()(to_uint8(image).expand(len(boxes), -1, -1, -1), boxes)
        else:
            masks = self.segmenter(image) if self.model is None else self.model.segment(image)
        assert isinstance(masks, Tensor)
        return masks

    def _hand(self, image: Tensor, items: list[Any]) -> Tensor:
        """``(H, W)``: all that the sample's masks cover, or else all that is segmented."""
        masks = _masks(items) or [self._segment(image, items)]
        layers = [mask.bool().reshape(-1, *image.shape[1:]) for mask in masks]
        return torch.cat(layers).any(0).to(image.device)


class Segment(_HandTransform):
    """Adds a ``bool`` ``tv_tensors.Mask`` to the sample.

    With N boxes it is ``(N, H, W)``, from :func:`grabcut`, and empty for a box that was cropped to
    nothing. Without boxes it is ``(H, W)``, the hand.

    Args:
        model: A trained recogniser that finds the hand, in place of :func:`segment_hands`.
        key: Where a dict gets the mask. Any other sample becomes a tuple that ends with it.
        include_forearm: With ``detector``, as in :func:`segment_hands`.
        mean: With ``std``, what the image was normalised with.

    Example:
        >>> image, label, mask = Segment()(torch.zeros(3, 32, 32), "fist")
        >>> type(mask).__name__, mask.shape
        ('Mask', torch.Size([32, 32]))
    """

    def __init__(
        self,
        model: GestureRecognizer | None = None,
        key: str = "mask",
        *,
        include_forearm: bool = False,
        detector: HandDetector | None = None,
        mean: Channels | None = None,
        std: Channels | None = None,
    ) -> None:
        super().__init__(
            model, SegmentHands(include_forearm=include_forearm, detector=detector), mean, std
        )
        self.key = key

    def forward(self, *inputs: Any) -> Any:
        sample = self._mark(*inputs)
        leaves = tree_leaves(sample)
        chosen = zip(leaves, self._needs_transform_list(leaves), strict=True)
        items = [item for item, needed in chosen if needed]
        mask = tv_tensors.Mask(self._segment(self._colours(items), items))
        if not isinstance(sample, Mapping):
            return (*sample, mask) if isinstance(sample, tuple | list) else (sample, mask)
        if self.key in sample:
            raise ValueError(f"the sample already has {self.key!r}; give Segment another key")
        return {**sample, self.key: mask}


class CropToHand(_HandTransform):
    """Crops the image, masks, boxes and key points to the hand, and resizes them.

    The hand is what the sample's boxes or else its masks cover; with neither, it is searched for.
    The crop has the shape of ``size``. It slides to stay inside the image, and is cut where it
    cannot. Without a hand, the whole image is resized.

    Args:
        size: The result's side, or its height and width.
        margin: The room on each side of the hand, as a share of its longer side.
        model: As in :class:`Segment`, and so are the keyword arguments.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        margin: float = 0.1,
        model: GestureRecognizer | None = None,
        *,
        include_forearm: bool = False,
        detector: HandDetector | None = None,
        mean: Channels | None = None,
        std: Channels | None = None,
    ) -> None:
        super().__init__(
            model, SegmentHands(include_forearm=include_forearm, detector=detector), mean, std
        )
        sides = size if isinstance(size, Sequence) else (size, size)
        self.size = [check_count(side, "size") for side in sides]
        if len(self.size) != 2:
            raise ValueError(f"size must be a side, or a height and a width, not {size}")
        if not 0 <= margin <= 100:
            raise ValueError(f"margin must lie in 0–100, not {margin}")
        self.margin = margin

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        image = self._colours(flat_inputs)
        x0, y0, x1, y1 = self._box(image, flat_inputs)
        zoom = max((y1 - y0) / self.size[0], (x1 - x0) / self.size[1]) * (1 + 2 * self.margin)
        top, height = _span(y0, y1, zoom * self.size[0], image.shape[1])
        left, width = _span(x0, x1, zoom * self.size[1], image.shape[2])
        return {"top": top, "left": left, "height": height, "width": width}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.resized_crop, inpt, **params, size=self.size, antialias=True)

    def _box(self, image: Tensor, items: list[Any]) -> list[int]:
        size = image.shape[1], image.shape[2]
        boxes = _corner_boxes(items)
        if boxes is None and self.model is not None and not _masks(items):
            boxes = self.model.predict(image).boxes
        elif boxes is None:
            boxes = mask_boxes(self._hand(image, items)[None])
        rows = [row for row in boxes.tolist() if not is_cropped_out(row, size)]
        if not rows:
            return [0, 0, size[1], size[0]]
        boxes = check_boxes(rows, [size] * len(rows))
        return boxes[:, :2].amin(0).tolist() + boxes[:, 2:].amax(0).tolist()


class ReplaceBackground(_HandTransform):
    """Paints over all but the hand. An image without a hand stays as it is.

    The hand is what the sample's masks cover; without any, it is segmented as in :class:`Segment`.

    Args:
        background: A grey level or an RGB colour in 0–1; an image, which is stretched to fit; or a
            function that returns either for each sample. It is never normalised beforehand.
        model: As in :class:`Segment`, and so are the keyword arguments.
    """

    def __init__(
        self,
        background: Channels | Picture | Callable[[], Channels | Picture] = 0.0,
        model: GestureRecognizer | None = None,
        *,
        include_forearm: bool = False,
        detector: HandDetector | None = None,
        mean: Channels | None = None,
        std: Channels | None = None,
    ) -> None:
        super().__init__(
            model, SegmentHands(include_forearm=include_forearm, detector=detector), mean, std
        )
        self.background = background if callable(background) else _backdrop(background)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        hand = self._hand(self._colours(flat_inputs), flat_inputs)
        return {"kept": hand | ~hand.any()}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if not _is_image(inpt):
            return inpt
        image = _as_rgb(inpt, "image")
        backdrop = _backdrop(self.background()) if callable(self.background) else self.background
        backdrop = F.resize(to_float(backdrop.to(image.device)), list(image.shape[1:]))
        if image.is_floating_point():
            backdrop = self.normalisation.apply(backdrop).to(image.dtype)
        else:
            backdrop = to_uint8(backdrop)
        result = image.where(params["kept"], backdrop)
        if isinstance(inpt, PIL.Image.Image):
            return F.to_pil_image(result)
        return tv_tensors.wrap(result, like=inpt) if type(inpt) is not Tensor else result


def _is_plain_mask(item: Any) -> bool:
    return type(item) is Tensor and item.dtype == torch.bool and item.ndim >= 2


def _is_image(item: Any) -> bool:
    return type(item) is Tensor or isinstance(item, tv_tensors.Image | PIL.Image.Image)


def _as_rgb(image: Picture, name: str) -> Tensor:
    if isinstance(image, PIL.Image.Image):
        return F.pil_to_tensor(image.convert("RGB"))
    return check_tensor(image, name, "3 H W").as_subclass(Tensor)


def _masks(items: list[Any]) -> list[Tensor]:
    return [item.as_subclass(Tensor) for item in items if isinstance(item, tv_tensors.Mask)]


def _corner_boxes(items: list[Any]) -> Tensor | None:
    """The sample's boxes as ``(N, 4)`` corners; for a rotated box, those of its upright hull."""
    rows = []
    for boxes in (item for item in items if isinstance(item, tv_tensors.BoundingBoxes)):
        rotated = boxes.shape[-1] > 4
        form = tv_tensors.BoundingBoxFormat["XYXYXYXY" if rotated else "XYXY"]
        corners = F.convert_bounding_box_format(
            boxes.as_subclass(Tensor).float(), boxes.format, form
        )
        rows.append(torch.cat(corners.view(-1, 4, 2).aminmax(dim=1), 1) if rotated else corners)
    return torch.cat(rows) if rows else None


def _span(start: int, stop: int, wanted: float, limit: int) -> tuple[int, int]:
    """The start and length of a stretch around ``start`` to ``stop``, within ``0`` to ``limit``."""
    length = min(max(round(wanted), stop - start), limit)
    return min(max((start + stop - length) // 2, 0), limit - length), length


def _backdrop(background: Any) -> Tensor:
    """An image as it is, and a colour as an image of one pixel."""
    if isinstance(background, PIL.Image.Image) or getattr(background, "ndim", 0) > 1:
        return check_pixels(_as_rgb(background, "background"), "backgrounds")
    colour = three_channels(background, "background")
    if not all(0 <= level <= 1 for level in colour):
        raise ValueError(f"a background colour must lie in 0–1, not {background}")
    return torch.tensor(colour).view(3, 1, 1)
