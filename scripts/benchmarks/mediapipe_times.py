"""Print the CPU seconds a picture of MediaPipe Hands, decoding aside.

Its arguments are a video or a folder of labelled photos, and the number of hands.
"""

import sys
import time
from pathlib import Path

import cv2
import mediapipe

source, count = Path(sys.argv[1]), int(sys.argv[2])
if source.is_dir():
    pictures = [cv2.imread(str(path)) for path in sorted(source.glob("*/*"))]
else:
    capture, pictures = cv2.VideoCapture(str(source)), []
    while (pixels := capture.read()[1]) is not None:
        pictures.append(pixels)
pictures = [cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) for pixels in pictures]
with mediapipe.solutions.hands.Hands(source.is_dir(), max_num_hands=count) as hands:
    hands.process(pictures[0])
    start = time.process_time()
    for picture in pictures:
        hands.process(picture)
    print((time.process_time() - start) / len(pictures))
