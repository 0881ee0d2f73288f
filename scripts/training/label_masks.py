"""Add model-labelled hand masks to a training folder, with SAM 2.1.

    python scripts/training/label_masks.py DIRECTORY [--device cuda]

A hand whose mask passes the checks gets that mask's box. It needs transformers, and is resumable.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from annotations import Record, enclose_keypoints, read_records, write_records
from cropping import crop_square
from PIL import Image
from torch import Tensor
from torchvision.ops import box_iou
from transformers import Sam2Config, Sam2Model

_INPUT_SIZE = 512
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The knuckles of the index and little finger, the thumb's joint and two middle joints.
_PROMPT_KEYPOINTS = [5, 17, 3, 10, 6]
_PARENTS = [index - 1 if index % 4 != 1 and index else 0 for index in range(21)]
_MIN_HAND_SIDE, _MIN_SCORE, _MIN_BOX_IOU, _MAX_FILL = 20, 0.7, 0.55, 0.87
_IMAGES_PER_STEP = 2048


def load_model(name: str, device: str) -> Sam2Model:
    """Load SAM 2.1 for inputs of ``_INPUT_SIZE`` pixels."""
    config = Sam2Config.from_pretrained(name)
    config.vision_config.backbone_feature_sizes = [[_INPUT_SIZE // x] * 2 for x in (4, 8, 16)]
    config.prompt_encoder_config.image_size = _INPUT_SIZE
    return Sam2Model.from_pretrained(name, config=config, dtype=torch.float32).to(device).eval()


class Prompt:
    """One hand's square crop, with its box and points in the crop's pixels."""

    def __init__(self, image: Image.Image, record: Record, index: int) -> None:
        self.record, self.index, self.size = record, index, image.size
        self.hand = hand = record["hands"][index]
        box = np.array(hand["box"])
        if "keypoints" in hand and not record.get("cropped"):
            # Published boxes are often loose, and then the mask takes in the forearm.
            tight = np.array(enclose_keypoints(hand["keypoints"]))
            box = np.concatenate([np.maximum(box, tight - 2)[:2], np.minimum(box, tight + 2)[2:]])
        self.box = box.clip(0, image.size * 2)
        self.side = float((box[2:] - box[:2]).max()) * (1.6 if record.get("cropped") else 2.0)
        self.corner = (box[:2] + box[2:] - self.side) / 2
        self.pixels = torch.from_numpy(
            np.array(crop_square(image, self.corner, self.side, _INPUT_SIZE))
        )
        scale = _INPUT_SIZE / self.side
        self.crop_box = ((self.box - np.tile(self.corner, 2)) * scale).tolist()
        # SAM ignores a point with the label -1.
        points, self.labels = np.zeros((9, 2)), [-1] * 9
        if "keypoints" in hand:
            # Up to one background point in each quadrant of the box.
            grid = np.stack(np.meshgrid(*np.linspace(self.box[:2], self.box[2:], 8).T), 2)
            quadrants = grid.reshape(2, 4, 2, 4, 2).swapaxes(1, 2).reshape(4, 16, 2)
            distances = self.measure_distances(quadrants.reshape(-1, 2)).reshape(4, 16)
            background = quadrants[range(4), distances.argmax(1)]
            points = np.vstack([np.array(hand["keypoints"])[_PROMPT_KEYPOINTS], background])
            self.labels = [1] * 5 + [0 if far else -1 for far in distances.max(1) > 0.5]
        self.points = ((points - self.corner) * scale).tolist()

    def measure_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the distances of ``(N, 2)`` points from the hand's skeleton, in palm lengths."""
        keypoints = np.array(self.hand["keypoints"])
        skeleton = np.linspace(keypoints[_PARENTS], keypoints, 5).reshape(-1, 2)
        palm = max(np.linalg.norm(keypoints[9] - keypoints[0]), 0.45 * np.ptp(keypoints, 0).max())
        distances = np.linalg.norm(points[:, None] - skeleton, axis=2).min(1) / palm
        # The wrist is wider than a finger.
        return np.minimum(distances, np.linalg.norm(points - keypoints[0], axis=1) / palm - 0.25)

    def is_plausible(self, mask: np.ndarray, box: tuple[int, int, int, int]) -> bool:
        """Check ``mask`` and its ``box`` against the prompt's box and keypoints."""
        if box_iou(torch.tensor([box]), torch.tensor(self.box[None])) < _MIN_BOX_IOU:
            return False
        if mask.sum() > _MAX_FILL * (box[2] - box[0]) * (box[3] - box[1]):
            return False
        if "keypoints" not in self.hand:
            return not self.record.get("cropped")
        pixels = np.argwhere(mask)[:, ::-1] + 0.5
        return (self.measure_distances(pixels[:: len(pixels) // 200 + 1]) > 0.33).mean() < 0.07

    def project_mask(self, logits: Tensor) -> np.ndarray:
        """Resample the crop's logits to the image, and threshold them near the prompt's box."""
        scale = len(logits) / self.side
        left, top = -self.corner * scale
        extent = (left, top, left + self.size[0] * scale, top + self.size[1] * scale)
        projected = Image.fromarray(logits.numpy()).transform(
            self.size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR
        )
        margin = 0.1 * (self.box[2:] - self.box[:2]).max()
        x0, y0, x1, y1 = (self.box + np.array([-1, -1, 1, 1]) * margin).round().clip(0).astype(int)
        mask = np.zeros(self.size[::-1], bool)
        mask[y0:y1, x0:x1] = np.asarray(projected)[y0:y1, x0:x1] > 0
        return mask


@torch.inference_mode()
def predict_masks(model: Sam2Model, prompts: list[Prompt]) -> list[tuple[Tensor, float]]:
    """Return the logits and SAM's predicted IoU for each prompt."""
    device = model.device

    def collect(name: str) -> Tensor:
        return torch.tensor([[getattr(prompt, name)] for prompt in prompts], device=device)

    pixels = torch.stack([prompt.pixels for prompt in prompts]).to(device) / 255
    pixels = (pixels - pixels.new_tensor(_MEAN)) / pixels.new_tensor(_STD)
    with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
        output = model(
            pixel_values=pixels.permute(0, 3, 1, 2),
            input_boxes=collect("crop_box"),
            input_points=collect("points"),
            input_labels=collect("labels"),
            multimask_output=False,
        )
    logits, scores = output.pred_masks[:, 0, 0].float().cpu(), output.iou_scores.flatten().tolist()
    return list(zip(logits, scores, strict=True))


def store_masks(
    directory: Path, prompts: list[Prompt], predictions: list[tuple[Tensor, float]]
) -> None:
    """Write the accepted masks of one image as a map of hand numbers."""
    record = prompts[0].record
    numbers = np.zeros(prompts[0].size[::-1], np.uint8)
    for prompt, (logits, score) in zip(prompts, predictions, strict=True):
        mask = prompt.project_mask(logits)
        box = Image.fromarray(mask).getbbox()
        if box and score >= _MIN_SCORE and prompt.is_plausible(mask, box):
            numbers[mask] = prompt.index + 1
            prompt.hand.update(box=list(box), mask_score=round(score, 3))
    if numbers.any():
        record["mask"] = f"masks/{record['file']}.png"
        (directory / record["mask"]).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(numbers).save(directory / record["mask"])


def build_prompts(directory: Path, record: Record) -> list[Prompt]:
    image = Image.open(directory / record["file"]).convert("RGB")
    boxes = enumerate(hand["box"] for hand in record["hands"])
    large = [index for index, (x0, y0, x1, y1) in boxes if max(x1 - x0, y1 - y0) >= _MIN_HAND_SIDE]
    return [Prompt(image, record, index) for index in large]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="facebook/sam2.1-hiera-tiny")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", type=int, default=8)
    arguments = parser.parse_args()
    directory, batch_size = arguments.directory, arguments.batch_size
    model, records = load_model(arguments.model, arguments.device), read_records(directory)
    pending = [record for record in records if "mask" not in record]
    steps = [pending[i : i + _IMAGES_PER_STEP] for i in range(0, len(pending), _IMAGES_PER_STEP)]
    with ThreadPoolExecutor() as pool:
        for index, step in enumerate(steps, 1):
            groups, waiting, predictions = [], [], []
            for group in pool.map(lambda record: build_prompts(directory, record), step):
                groups += [group] if group else []
                waiting += group
                while len(waiting) >= batch_size:
                    predictions += predict_masks(model, waiting[:batch_size])
                    del waiting[:batch_size]
            results = iter(predictions + (predict_masks(model, waiting) if waiting else []))
            grouped = [[next(results) for _ in group] for group in groups]
            list(pool.map(store_masks, [directory] * len(groups), groups, grouped))
            for record in step:
                record.setdefault("mask", None)
            write_records(directory, records)
            print(f"step {index} of {len(steps)}", flush=True)


if __name__ == "__main__":
    main()
