"""Square crops for the labelling models. This module needs only NumPy and Pillow."""

import numpy as np
from PIL import Image, ImageFilter


def crop_square(image: Image.Image, corner: np.ndarray, side: float, size: int) -> Image.Image:
    """Resample the square at ``corner`` to ``size`` pixels.

    Outside the image it shows the blurred edge pixels. With a constant there, the labelling
    models take the whole rectangle of a tight crop for the object.
    """
    margin = int(np.ceil(max(0, *-corner, *(corner + side - image.size))))
    if margin:
        padded = np.pad(np.asarray(image), ((margin, margin), (margin, margin), (0, 0)), "edge")
        canvas = Image.fromarray(padded).filter(ImageFilter.BoxBlur(side / 30))
        canvas.paste(image, (margin, margin))
        image = canvas
    start = (corner + margin).clip(0)
    box = (*start, *np.minimum(start + side, image.size))
    return image.resize((size, size), Image.Resampling.BICUBIC, box)
