"""The pipelines from 100×100 to 24 megapixels, alone and in a batch, on synthetic photos."""

from functools import partial
from pathlib import Path

from benchmarks.photos import opencv_grabcut
from benchmarks.timing import median_time, report, timed

import gesturetorch as gt
from gesturetorch.data.synthetic import synthetic_hands

# Height, width and the size of the batch.
SIZES = (
    (100, 100, 64),
    (480, 640, 16),
    (1080, 1920, 4),
    (1265, 1897, 1),
    (3000, 4000, 1),
    (4000, 6000, 1),
)
PEER_PIXELS = 12_000_000


def run(data: Path) -> None:
    for height, width, count in SIZES:
        hands = synthetic_hands(count, size=(height, width), seed=500)
        x0, y0, x1, y1 = gt.ops.mask_boxes(hands.masks).T
        boxes = [
            [max(a - 9, 0), max(b - 9, 0), min(c + 9, width), min(d + 9, height)]
            for a, b, c, d in zip(*(x.tolist() for x in (x0, y0, x1, y1)), strict=True)
        ]
        size, image = f"{width}×{height}", hands.images[0]
        calls = {
            "grabcut": (
                boxes[0],
                partial(gt.grabcut, image, boxes[0]),
                partial(gt.grabcut, hands.images, boxes),
            ),
            "segment_hands": (
                None,
                partial(gt.segment_hands, image),
                partial(gt.segment_hands, hands.images),
            ),
        }
        for name, (box, alone, together) in calls.items():
            ours = median_time(alone)
            note = (
                f"{median_time(together) / count * 1e3:.1f} ms each in {count}" if count > 1 else ""
            )
            if height * width <= PEER_PIXELS:
                report(
                    f"{name}, {size}",
                    ours,
                    "cv2.grabCut",
                    timed(opencv_grabcut, image, box)[1],
                    note,
                )
            else:
                print(f"{name + ', ' + size:42} {ours * 1e3:9.2f} ms")
