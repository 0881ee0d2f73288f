"""Compiled drawing of tapered capsules.

A capsule is a row of ``x, y, z, radius`` for each end, in pixels with z towards the camera, then
its red, green and blue, its relief (1 is round, 0 flat) and the part of the scene it belongs to.
"""

import math
from functools import partial

import numpy as np

from gesturetorch.ops.jit import kernel


@kernel
def _window(capsule: np.ndarray, pad: float, height: int, width: int) -> tuple[int, int, int, int]:
    reach = max(capsule[3], capsule[7]) + pad
    return (
        max(int(min(capsule[0], capsule[4]) - reach), 0),
        max(int(min(capsule[1], capsule[5]) - reach), 0),
        min(int(max(capsule[0], capsule[4]) + reach) + 1, width),
        min(int(max(capsule[1], capsule[5]) + reach) + 1, height),
    )


@partial(kernel, fastmath=True)
def paint(
    image: np.ndarray,
    parts: np.ndarray,
    capsules: np.ndarray,
    light: np.ndarray,
    unit: float,
    shadow: float,
) -> None:
    """Draw one figure over ``image``, and note in ``parts`` the pixel centres that it covers.

    Args:
        image: ``(3, H, W)`` colours.
        parts: ``(H, W)``. Where capsules overlap, the highest part number stands.
        capsules: ``(K, 13)``.
        light: The unit vector towards the lamp.
        unit: A palm's length in pixels, which sizes creases and shadows.
        shadow: The share of the light that the figure takes from what lies behind it.
    """
    height, width = parts.shape
    blend, blur = 0.035 * unit, 0.14 * unit
    drop_x, drop_y = -0.3 * unit * light[0], -0.3 * unit * light[1]
    # Surfaces merge by a soft maximum of their depths, which rounds the joins between capsules.
    weights = np.zeros((height, width))
    colours = np.zeros((height, width, 3))
    cover = np.zeros((height, width), np.float32)
    shade = np.zeros((height, width), np.float32)
    owners = np.zeros((height, width), np.uint8)

    for capsule in capsules:
        ax, ay, az, radius = capsule[0], capsule[1], capsule[2], capsule[3]
        dx, dy, dz, taper = capsule[4] - ax, capsule[5] - ay, capsule[6] - az, capsule[7] - radius
        relief, part = capsule[11], int(capsule[12])
        inverse = 1 / (dx * dx + dy * dy + 1e-6)
        lean = relief * dz * math.sqrt(inverse / (1 / inverse + dz * dz))
        x0, y0, x1, y1 = _window(capsule, 1 + (0.4 * unit if shadow else 0), height, width)
        for y in range(y0, y1):
            for x in range(x0, x1):
                px, py = x + 0.5 - ax, y + 0.5 - ay
                sx, sy = px - drop_x, py - drop_y
                t = min(max((sx * dx + sy * dy) * inverse, 0.0), 1.0)
                inside = radius + t * taper - math.sqrt((sx - t * dx) ** 2 + (sy - t * dy) ** 2)
                shade[y, x] = max(shade[y, x], min(0.5 + 0.5 * inside / blur, 1.0))

                along = (px * dx + py * dy) * inverse
                t = min(max(along, 0.0), 1.0)
                r = radius + t * taper
                gap = math.sqrt((px - t * dx) ** 2 + (py - t * dy) ** 2)
                if gap >= r + 0.5:
                    continue
                coverage = min(r + 0.5 - gap, 1.0)
                cover[y, x] = max(cover[y, x], coverage)
                if gap <= r:
                    owners[y, x] = max(owners[y, x], part)

                # On a capsule that leans to the camera, the visible sphere lies further along.
                t = min(max(along + lean * math.sqrt(max(r * r - gap * gap, 0.0)), 0.0), 1.0)
                r = radius + t * taper
                nx, ny = (px - t * dx) / r, (py - t * dy) / r
                nz = math.sqrt(max(1 - nx * nx - ny * ny, 0.0))
                weight = coverage * math.exp((az + t * dz + relief * r * nz) / blend)
                facing = 1 - relief * (1 - nz)
                lit = max(relief * (nx * light[0] + ny * light[1]) + facing * light[2], 0.0)
                weights[y, x] += weight
                for channel in range(3):
                    colour = capsule[8 + channel] * (0.5 + 0.14 * facing + 0.4 * lit)
                    colours[y, x, channel] += weight * colour

    steps = (math.ceil(0.02 * unit), math.ceil(0.05 * unit), math.ceil(0.08 * unit))
    for y in range(height):
        for x in range(width):
            alpha, weight = cover[y, x], weights[y, x]
            if alpha == 0 and shade[y, x] == 0:
                continue
            gain = 0.0
            if alpha > 0:
                # A surface is darker beside a nearer one, which outlines the folded fingers.
                gain = alpha / weight
                for step in steps:
                    around = weights[max(y - step, 0), x] + weights[min(y + step, height - 1), x]
                    around += weights[y, max(x - step, 0)] + weights[y, min(x + step, width - 1)]
                    rise = math.log(max(around / (4 * weight), 1.0)) * blend / unit
                    gain *= 1 - min(0.35 * rise, 0.08)
            behind = (1 - alpha) * (1 - shadow * shade[y, x] ** 2 * (3 - 2 * shade[y, x]))
            for channel in range(3):
                image[channel, y, x] = behind * image[channel, y, x] + gain * colours[y, x, channel]
            if owners[y, x]:
                parts[y, x] = owners[y, x]
