"""Drawing tracked hands on a frame, and the live window."""

import subprocess
import sys
from collections.abc import Sequence
from time import monotonic
from typing import Self

import numpy as np
from torch import Tensor

from gesturetorch.cli.display import printable
from gesturetorch.data.video import opencv
from gesturetorch.tracking.reader import Reading

_TITLE = "gesturetorch"
_COLOURS = {"steady": (60, 220, 90), "active": (255, 190, 40)}
_WHITE = (255, 255, 255)
_QUIT_KEYS = (ord("q"), ord("Q"), 27)
_OPEN_A_WINDOW = "import cv2; cv2.namedWindow('probe')"


def annotated(
    image: Tensor, readings: Sequence[Reading], molds: Tensor, caption: str, mirror: bool = False
) -> np.ndarray:
    """``(H, W, 3)`` RGB: the frame with each hand's box, label and mold, and a caption.

    Args:
        molds: ``(K, 64, 64)``, by the hands' numbers.
        mirror: Show it all as in a mirror, but for the text.
    """
    cv2, sides = opencv(), slice(None, None, -1 if mirror else 1)
    canvas = image.permute(1, 2, 0).cpu().numpy()[:, sides].copy()
    height, width = canvas.shape[:2]
    scale = max(min(height, width) / 640, 0.4)
    inset = min(height, width) // 5
    for place, (number, (x0, y0, x1, y1), state, label, score) in enumerate(readings):
        x0, x1 = (width - x1, width - x0) if mirror else (x0, x1)
        cv2.rectangle(canvas, (x0, y0), (x1 - 1, y1 - 1), _COLOURS[state], max(round(3 * scale), 1))
        text = state if label is None else f"{label} {score:.2f}"
        _write(canvas, text, x0, y0 - 1, scale, _COLOURS[state])
        if inset and place < 5:
            mold = molds[number].byte().cpu().numpy()[:, sides] * 255
            corner = canvas[-inset:, place * inset : (place + 1) * inset]
            corner[:] = cv2.resize(mold, (inset, inset))[..., None]
    if caption:
        _write(canvas, caption, 0, 0, scale, _WHITE)
    return canvas


class Window:
    """A window for frames. Use it in a ``with`` block.

    Attributes:
        rate: The frames a second that it has been showing.
    """

    def __init__(self) -> None:
        self._cv2 = opencv()
        # Without a display, OpenCV's toolkit aborts the process. So another process tries first.
        probe = subprocess.run([sys.executable, "-P", "-c", _OPEN_A_WINDOW], capture_output=True)
        if probe.returncode:
            raise OSError(
                "no window can be opened: there is no display, or OpenCV is the headless build; "
                "add --no-show to work without one"
            )
        self.rate, self._shown, self._visible = 0.0, monotonic(), False

    def __enter__(self) -> Self:
        self._cv2.namedWindow(_TITLE, self._cv2.WINDOW_AUTOSIZE | self._cv2.WINDOW_GUI_NORMAL)
        return self

    def __exit__(self, *_: object) -> None:
        self._cv2.destroyAllWindows()

    def show(self, canvas: np.ndarray, seconds: float = 0.0) -> bool:
        """Show an RGB frame, at least ``seconds`` after the last. False if the user quits."""
        cv2 = self._cv2
        cv2.imshow(_TITLE, cv2.cvtColor(canvas, cv2.COLOR_RGB2BGR))
        key = cv2.waitKey(max(round(1000 * (self._shown + seconds - monotonic())), 1))
        last, self._shown = self._shown, monotonic()
        self.rate += 0.1 * (1 / max(self._shown - last, 1e-3) - self.rate)
        was_visible, self._visible = self._visible, self._is_visible()
        return key not in _QUIT_KEYS and (self._visible or not was_visible)

    def _is_visible(self) -> bool:
        try:
            return self._cv2.getWindowProperty(_TITLE, self._cv2.WND_PROP_VISIBLE) >= 1
        except self._cv2.error:  # Its last window was closed.
            return False


def _write(
    canvas: np.ndarray, text: str, x: int, bottom: int, scale: float, colour: tuple[int, int, int]
) -> None:
    """Text on a black strip, moved into the frame if need be."""
    cv2, text, weight = opencv(), printable(text), max(round(2 * scale), 1)
    (width, height), base = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, weight)
    x, y = max(min(x, canvas.shape[1] - width), 0), max(bottom - base, height + 1)
    cv2.rectangle(canvas, (x, y - height - 1), (x + width, y + base), (0, 0, 0), cv2.FILLED)
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, weight, cv2.LINE_AA)
