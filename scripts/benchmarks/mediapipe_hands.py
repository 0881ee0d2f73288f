"""Print MediaPipe's keypoints in pixels and its handedness as JSON, for a folder of photos."""

import json
import sys
from pathlib import Path

import cv2
import mediapipe

directory, results = Path(sys.argv[1]), {}
with mediapipe.solutions.hands.Hands(static_image_mode=True, max_num_hands=2) as model:
    for path in sorted(directory.glob("*/*")):
        pixels = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
        (height, width), found = pixels.shape[:2], model.process(pixels)
        pairs = zip(found.multi_hand_landmarks or [], found.multi_handedness or [], strict=True)
        results[path.relative_to(directory).as_posix()] = [
            {
                "keypoints": [(point.x * width, point.y * height) for point in hand.landmark],
                # MediaPipe assumes a mirrored image.
                "right": handedness.classification[0].label == "Left",
            }
            for hand, handedness in pairs
        ]
print(json.dumps(results))
