import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torchvision.transforms.functional import pil_to_tensor

from gesturetorch.recognition.finger_prior import FingerPrior
from gesturetorch.tracking.fingers import count_fingers


def drawn(left, right, thumb=False):
    """Two palms that touch, with fans of fingers; and a mask too coarse to part those."""
    image = Image.new("RGB", (240, 200), (150, 160, 170))
    pen, skin = ImageDraw.Draw(image), (200, 140, 110)
    for x, fingers in (85, left), (165, right):
        pen.ellipse((x - 41, 90, x + 41, 230), skin)
        for place in range(fingers):
            offset = place - (fingers - 1) / 2
            pen.line((x + 12 * offset, 120, x + 17 * offset, 30), skin, 9)
    if thumb:
        pen.line((70, 150, 14, 105), skin, 10)
    crop = pil_to_tensor(image)
    return crop, F.max_pool2d((crop[:1] == skin[0]).float(), 5)[0]


@pytest.mark.parametrize(("left", "right"), [(4, 1), (4, 2), (3, 4), (4, 4), (0, 0)])
def test_the_fingers_of_touching_hands_are_counted(left, right, device):
    counts = count_fingers(*(part.to(device) for part in drawn(left, right)))
    assert counts.tolist() == [left + right, left + right, min(left, right)]


def test_a_thumb_is_counted_apart_on_either_side():
    crop, skin = drawn(4, 2, thumb=True)
    assert count_fingers(crop, skin).tolist() == [7, 6, 2]
    assert count_fingers(crop.flip(-1), skin.flip(-1)).tolist() == [7, 6, 2]


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 2), (60, 60)])
def test_a_blank_window_of_any_shape_has_no_fingers(size):
    crop = torch.full((3, *size), 128, dtype=torch.uint8)
    assert count_fingers(crop, torch.zeros(1, 1)).tolist() == [0, 0, 0]


def test_counts_choose_between_postures_but_make_none_likelier_than_the_best_was(device):
    six, seven = torch.tensor([[[6, 5, 1]], [[7, 6, 2]]], device=device)
    prior = FingerPrior().fit([six, seven], torch.eye(2, device=device).bool())
    margins = torch.tensor([[0.5, 0.2, -1.0]], device=device)
    assert prior(margins, six).argmax() == 0
    assert prior(margins, seven)[0, 1:].tolist() == pytest.approx([0.5, -1.0])
    assert prior(margins, seven * 4).argmax() == 2
