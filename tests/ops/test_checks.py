import numpy as np
import pytest
import torch

from gesturetorch.ops import checks


@pytest.mark.parametrize(
    ("layout", "good", "bad"),
    [
        ("B 3 H W", (0, 3, 4, 5), (3, 4, 5)),
        ("... 3 H W", (3, 1, 1), (2, 4, 4, 5)),
        ("... H W", (2, 1, 4, 5), (4,)),
    ],
)
def test_layouts(layout, good, bad):
    value = torch.zeros(good)
    assert checks.check_tensor(value, "x", layout) is value
    with pytest.raises(ValueError, match=rf"x must have the shape .*not \({bad[0]},"):
        checks.check_tensor(torch.zeros(bad), "x", layout)


def test_the_conversion_is_shown():
    with pytest.raises(TypeError, match=r"from_numpy.*permute\(2, 0, 1\)"):
        checks.check_tensor(np.zeros((4, 5, 3)), "images", "3 H W")
    with pytest.raises(ValueError, match=r"movedim\(-1, -3\)"):
        checks.check_tensor(torch.zeros(2, 4, 5, 3), "images", "B 3 H W")
    with pytest.raises(TypeError, match="x > 0"):
        checks.check_masks(torch.zeros(4, 5))


def test_counts_and_choices():
    assert checks.check_count(0, "rounds", least=0) == 0
    with pytest.raises(ValueError, match="rounds must be at least 1, not 0"):
        checks.check_count(0, "rounds")
    for value in (True, 2.0, "2"):
        with pytest.raises(TypeError, match="rounds must be an integer"):
            checks.check_count(value, "rounds")
    with pytest.raises(ValueError, match=r"preset must be one of 'a', 'b', not \[\]"):
        checks.check_choice([], "preset", {"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("values", "error", "cause"),
    [
        ([0.0, 255.0], ValueError, "span 0 to 255"),
        ([-2.1, 2.6], ValueError, "normalisation"),
        ([0.5, torch.inf], ValueError, "0–1"),
        ([0.5, torch.nan], ValueError, "NaN"),
        ([0, 255], TypeError, "int64"),
    ],
)
def test_wrong_pixels_are_named(device, values, error, cause):
    with pytest.raises(error, match=cause):
        checks.check_pixels(torch.tensor(values, device=device))


def test_overshoot_is_clamped_in_a_copy():
    pixels = checks.check_pixels(torch.tensor([-0.125, 1.125]))
    assert checks.to_float(pixels).tolist() == [0, 1]
    assert checks.to_uint8(pixels).tolist() == [0, 255]
    assert pixels.tolist() == [-0.125, 1.125]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_every_byte_survives_a_trip_through_floats(dtype):
    levels = torch.arange(256, dtype=torch.uint8)
    assert torch.equal(checks.to_uint8(checks.to_float(levels).to(dtype)), levels)
