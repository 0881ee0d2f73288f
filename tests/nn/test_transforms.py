import pickle

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import gesturetorch as gt
from gesturetorch import data, nn, ops
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.nn.transforms import CropToHand, ReplaceBackground, Segment
from tests.nn.calls import IMAGENET, photos, recognizer
from tests.rasters import noise

NORMALISE = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(**IMAGENET)])


def as_boxes(rows, form="XYXY"):
    return tv_tensors.BoundingBoxes(rows, format=form, canvas_size=(64, 80))


def square():
    """A red 20×10 block at (50, 10) on grey, with its mask and its box."""
    mask = ops.box_masks(torch.tensor([[50, 10, 70, 20]]), (64, 80))[0]
    image = torch.where(mask, torch.tensor([250, 0, 0]).view(3, 1, 1), 90).byte()
    return image, tv_tensors.Mask(mask), as_boxes([[50, 10, 70, 20]])


def test_segment_keeps_the_samples_form(device):
    image = photos(device)[0][0]
    expected, label = gt.segment_hands(image), torch.tensor(3)
    assert expected.any()
    for sample in [(image,), (image, label), ((image, {"label": label}),)]:
        result = Segment()(*sample)
        assert result[0] is image
        assert isinstance(result[-1], tv_tensors.Mask)
        assert torch.equal(result[-1], expected)
    result = Segment()({"label": label, "image": tv_tensors.Image(image)})
    assert result["label"] is label
    assert torch.equal(result["mask"], expected)
    assert torch.equal(Segment()(F.to_pil_image(image))[1], expected.cpu())
    with pytest.raises(ValueError, match="another key"):
        Segment()(result)


@pytest.mark.parametrize(
    ("form", "row"),
    [
        ("XYXY", [46, 6, 74, 24]),
        ("XYWH", [46, 6, 28, 18]),
        ("CXCYWH", [60, 15, 28, 18]),
        ("CXCYWHR", [60.0, 15, 18, 28, 90]),
    ],
)
def test_segment_cuts_a_mask_for_each_box(form, row):
    image, mask, _ = square()
    masks = Segment()(image, as_boxes([row, [0] * len(row)], form))[-1]
    assert torch.equal(masks, torch.stack([mask, mask & False]))


def test_a_sample_with_no_boxes_left_gets_no_masks_and_stays_whole():
    image, none = square()[0], as_boxes(torch.zeros(0, 4))
    assert Segment()(image, none)[-1].shape == (0, 64, 80)
    assert torch.equal(CropToHand((64, 80))(image, none)[0], image)
    assert torch.equal(ReplaceBackground()(image, none)[0], image)


def test_a_stock_pipeline_runs_through_boxes_that_it_crops_away():
    image, mask, boxes = square()
    stock = v2.Compose([v2.RandomResizedCrop(48, scale=(0.1, 0.4)), NORMALISE])
    ours = v2.Compose(
        [Segment(**IMAGENET), ReplaceBackground(**IMAGENET), CropToHand(32, **IMAGENET)]
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        samples = [stock(image, as_boxes([[46, 6, 74, 24]]), mask) for _ in range(16)]
    images, boxes, truths = next(iter(DataLoader(samples, batch_size=16)))
    masks = nn.GrabCut(**IMAGENET)(images, boxes)
    gone = (boxes[:, 0, 2:] == boxes[:, 0, :2]).any(1)
    assert 2 <= gone.sum() <= 14
    assert not masks[gone].any()
    assert (masks & truths).sum() > 0.8 * (masks | truths).sum()
    for sample, expected in zip(samples, masks, strict=True):
        assert torch.equal(Segment(**IMAGENET)(sample[:2])[-1][0], expected)
        assert ours(sample[:2])[-1].shape == (1, 32, 32)


@pytest.mark.parametrize("by", ["mask", "plain mask", "box"])
def test_the_crop_moves_everything_together(by):
    image, mask, boxes = square()
    sample = {
        "mask": (mask,),
        "plain mask": (mask.as_subclass(torch.Tensor),),
        "box": (mask, boxes),
    }
    image, mask, *rest, label = CropToHand(60, margin=0.25)(image, *sample[by], "fist")
    assert label == "fist"
    assert ops.mask_boxes(mask).tolist() == [10, 20, 50, 40]
    assert ops.mask_boxes(image[0] > 170).tolist() == [10, 20, 50, 40]
    assert all(boxes.tolist() == [[10, 20, 50, 40]] for boxes in rest)


def test_the_crop_slides_inside_the_image_and_takes_the_shape_of_its_size():
    image, _, boxes = square()
    crop, boxes = CropToHand((20, 40), margin=0.5)(image, boxes)
    assert torch.equal(crop, image[:, 5:25, 40:80])
    assert boxes.tolist() == [[10, 5, 30, 15]]


@pytest.mark.parametrize("transform", [CropToHand((64, 80)), ReplaceBackground()])
def test_an_image_without_a_hand_stays(transform):
    image = torch.tensor([20, 90, 200], dtype=torch.uint8).view(3, 1, 1).repeat(1, 64, 80)
    assert torch.equal(transform(image), image)


@pytest.mark.parametrize("background", [(0, 1, 0.2), noise(3, 64, 80), noise(3, 64, 80) / 255])
def test_the_background_is_the_same_before_and_after_normalize(device, background):
    image, mask, _ = (part.to(device) for part in square())
    paint = (
        noise(3, 64, 80) if torch.is_tensor(background) else torch.tensor([[[0]], [[255]], [[51]]])
    )
    expected = image.where(mask, paint.byte().to(device))
    assert torch.equal(ReplaceBackground(background)(image, mask)[0], expected)
    result, same = ReplaceBackground(lambda: background, **IMAGENET)(NORMALISE(image), mask)
    torch.testing.assert_close(result, NORMALISE(expected))
    assert same is mask


@pytest.mark.parametrize("kind", [torch.clone, tv_tensors.Image, F.to_pil_image])
def test_an_image_keeps_its_kind(kind):
    image = photos()[0][0]
    chain = v2.Compose([ReplaceBackground(F.to_pil_image(noise(3, 9, 9))), CropToHand(32)])
    result = chain(kind(image))
    assert type(result) is type(kind(image))
    assert (F.to_image(result).float() - chain(image)).abs().max() <= 2


def test_a_recognizer_finds_the_hand_also_after_pickling():
    model, image = recognizer(), photos()[0][0]
    segment, crop = pickle.loads(pickle.dumps((Segment(model), CropToHand(32, model=model))))
    assert model.segment(image).any()
    assert torch.equal(segment(image)[1], model.segment(image))
    assert torch.equal(crop(image), CropToHand(32)(image, as_boxes(model.predict(image).boxes))[0])


def test_folder_datasets_feed_a_loader_with_masks_that_follow_their_images(tmp_path):
    image, mask, _ = square()
    for name in ("a/1.png", "b/2.png"):
        data.write_image(tmp_path / "photos" / name, image)
        data.write_mask(tmp_path / "masks" / name, mask.as_subclass(torch.Tensor))
    flip = v2.Compose([v2.RandomHorizontalFlip(1), v2.RandomRotation((90, 90))])
    pairs = data.MaskedFolder(tmp_path / "photos", tmp_path / "masks", flip)
    images, masks = next(iter(DataLoader(pairs, batch_size=2)))
    assert torch.equal(images[:, 0] == 250, masks)
    assert masks.any()
    labelled = data.LabelledFolder(tmp_path / "photos", transform=CropToHand(16), indices=True)
    images, labels = next(iter(DataLoader(labelled, batch_size=2)))
    assert (images.shape, labels.tolist()) == ((2, 3, 16, 16), [0, 1])


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda image: Segment()(NORMALISE(image)), "mean and std"),
        (lambda image: Segment()(image[None]), r"\(3, H, W\)"),
        (lambda image: Segment()("fist"), "one image"),
        (lambda image: Segment()(image, as_boxes([[30, 5, 10, 30]])), "reversed"),
        (lambda image: CropToHand(8)(image, as_boxes([[30, 5, 10, 30]])), "reversed"),
        (lambda image: CropToHand(8)(image, tv_tensors.Mask(torch.ones(5, 5))), "dimensions"),
        (lambda image: nn.GrabCut()(image, as_boxes([[5, 5, 30, 30]], "XYWH")), "XYXY"),
        (lambda image: ReplaceBackground((255, 0, 0)), "0–1"),
        (lambda image: CropToHand(0), "size"),
        (lambda image: CropToHand(8, margin=-1), "margin"),
        (lambda image: Segment("model.safetensors"), "GestureRecognizer"),
    ],
)
def test_bad_arguments_are_named(run, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(square()[0])


def test_segment_can_include_the_forearm():
    image = synthetic_hands(1, options=SceneOptions(sleeve=False)).images[0]
    _, mask = nn.transforms.Segment(include_forearm=True)(image)
    assert torch.equal(mask, gt.segment_hands(image, include_forearm=True))
    assert mask.sum() > gt.segment_hands(image).sum()
