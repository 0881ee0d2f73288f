import pytest
import torch
import torch.nn.functional as F

import gesturetorch as gt
from tests.scenes import disc_scene, iou


def blurred_logits(truth):
    coarse = F.adaptive_avg_pool2d(truth.roll(len(truth) // 25, 0)[None, None].float(), 10)
    return F.interpolate(coarse * 8 - 4, truth.shape, mode="bilinear")[0, 0]


@pytest.mark.parametrize("size", [(90, 120), (900, 1200)])
def test_snaps_to_edges(device, size):
    image, truth, _ = disc_scene(size)
    logits = blurred_logits(truth).requires_grad_()
    assert iou(logits > 0, truth) < 0.9
    assert iou(gt.refine(image.to(device), logits.to(device)).cpu(), truth) > 0.98


def test_certain_logits_stand():
    image, truth, _ = disc_scene()
    wanted = truth.roll(17, 1)
    logits = torch.where(wanted, torch.inf, -7.0).half()
    assert torch.equal(gt.refine(image[None], logits[None, None])[0], wanted)


def test_lists_agree_with_single_images():
    images, truths, _ = zip(*map(disc_scene, [(90, 120), (70, 80), (90, 120)]), strict=True)
    logits = [blurred_logits(truth) for truth in truths]
    logits[2] = torch.full_like(logits[2], -3)
    masks = gt.refine(list(images), logits)
    assert all(map(torch.equal, masks, map(gt.refine, images, logits)))
    assert not masks[2].any()


@pytest.mark.parametrize(
    ("logits", "error", "message"),
    [
        (torch.full((8, 8), torch.nan), ValueError, "NaN"),
        (torch.zeros(4, 4), ValueError, "size"),
        (torch.zeros(8, 8).bool(), TypeError, "floats"),
    ],
)
def test_bad_logits(logits, error, message):
    with pytest.raises(error, match=message):
        gt.refine(torch.zeros(3, 8, 8), logits)
