import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import box_iou

import gesturetorch as gt
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.detection.weights import SHIPPED_WEIGHTS, load_networks, save_networks
from tests.rasters import noise
from tests.real_photos import KNOWN_FAILURE, load_photos


@pytest.fixture(scope="module")
def detections():
    return gt.detect_hands([image for image, _ in load_photos().values()])


def list_labelled_hands(detections):
    """Pair each hand that has keypoints with the detection whose box fits them best."""
    for found, (_, record) in zip(detections, load_photos().values(), strict=True):
        for hand in record["hands"]:
            if "keypoints" in hand and len(found):
                points = torch.tensor(hand["keypoints"])
                overlaps = box_iou(torch.cat(points.aminmax(dim=0))[None], found.boxes)
                if overlaps.max() > 0.3:
                    yield hand, found[int(overlaps.argmax())]


def test_best_detection_of_each_real_photo_is_a_published_hand(detections):
    for found, (name, (_, record)) in zip(detections, load_photos().items(), strict=True):
        published = torch.tensor([hand["box"] for hand in record["hands"]])
        # Published boxes are up to three times as large as the hand's own.
        assert len(found), name
        assert box_iou(found.boxes[:1], published).max() > 0.3, name


# The model card gives 0.12 to 0.16 for the validation photos of these sources.
@pytest.mark.parametrize("limit", [0.15, pytest.param(0.08, marks=KNOWN_FAILURE)])
def test_keypoints_agree_with_mediapipe(detections, limit):
    errors = []
    for hand, found in list_labelled_hands(detections):
        distances = (found.keypoints[0] - torch.tensor(hand["keypoints"])).norm(dim=1)
        errors.append(distances.mean() / (found.boxes[0, 2:] - found.boxes[0, :2]).max())
    assert len(errors) >= 9
    assert torch.stack(errors).median() < limit


@KNOWN_FAILURE
def test_handedness_of_real_photos_agrees_with_mediapipe(detections):
    agreements = [
        bool(found.handedness > 0.5) == (hand["handedness"] > 0.5)
        for hand, found in list_labelled_hands(detections)
        if "handedness" in hand
    ]
    assert sum(agreements) >= 0.75 * len(agreements)


@pytest.mark.parametrize("left", [False, True])
def test_boxes_and_handedness_of_synthetic_hands_beside_a_face(device, left):
    options = SceneOptions(face=True, left=left, scale=(0.4, 0.55))
    hands = synthetic_hands(8, ["5", "2"], (144, 192), seed=5, options=options)
    found = gt.detect_hands(hands.images.to(device))
    assert [len(x) for x in found] == [1] * 8
    assert box_iou(torch.cat([x.boxes for x in found]).cpu(), hands.boxes).diagonal().min() > 0.8
    assert [bool(x.handedness < 0.5) for x in found] == [left] * 8


def test_images_without_a_hand_give_no_detection():
    faces = synthetic_hands(6, seed=8, options=SceneOptions(face=True, hand=False)).images
    flat = [torch.full((3, 90, 120), value, dtype=torch.uint8) for value in (0, 114, 255)]
    empty = [torch.zeros(3, *size) for size in ((0, 4), (1, 1), (1, 500), (50, 1))]
    images = [*faces, *flat, *empty, noise(3, 200, 200)]
    for image, found in zip(images, gt.detect_hands(images), strict=True):
        assert found.masks.shape == (0, *image.shape[1:])
        assert found.keypoints.shape == (0, 21, 2)
    assert gt.detect_hands([]) == []


def test_fields_are_consistent(detections):
    for found, (image, _) in zip(detections, load_photos().values(), strict=True):
        assert found.masks.shape == (len(found), *image.shape[1:])
        assert torch.equal(found.scores, found.scores.sort(descending=True).values)
        assert (found.scores >= 0.7).all()
        assert box_iou(gt.ops.mask_boxes(found.masks), found.boxes).diagonal().min() > 0.85
        assert torch.equal(found[-1].masks[0], found.masks[-1])
        assert torch.equal(found[found.scores.argmax()].boxes, found.boxes[:1])


def test_min_score_and_max_hands_select_hands():
    image = torch.cat(list(synthetic_hands(3, seed=4).images), 2)
    found = gt.detect_hands(image)
    assert len(found) == 3
    assert torch.equal(gt.detect_hands(image, max_hands=2).boxes, found.boxes[:2])
    assert len(gt.detect_hands(image, min_score=float(found.scores[0]))) == 1


def test_a_small_hand_in_a_large_photo_is_found():
    hand = synthetic_hands(1, ["5"], seed=2)
    image = F.pad(hand.images.float(), (2500, 372, 1872, 0), mode="replicate")[0].byte()
    expected = hand.boxes + torch.tensor([2500, 1872] * 2)
    assert box_iou(gt.detect_hands(image).boxes[:1], expected) > 0.8


def test_results_repeat_exactly_and_agree_between_batches(device):
    images = [image.to(device) for image, _ in load_photos().values()][3:9]
    together, repeated = gt.detect_hands(images), gt.detect_hands(images)
    for image, found, again in zip(images, together, repeated, strict=True):
        assert torch.equal(found.keypoints, again.keypoints)
        assert found.boxes.device.type == device.type
        tolerance = 1.0 if device.type == "cuda" else 0.01
        alone = gt.detect_hands(image / 255)
        torch.testing.assert_close(alone.keypoints, found.keypoints, atol=tolerance, rtol=0)


def test_folded_networks_match_the_trainable_ones():
    crops = synthetic_hands(2).images.float()
    with torch.no_grad():
        expected = load_networks().eval().crop(crops)
    torch.testing.assert_close(
        gt.HandDetector().networks.crop(crops), expected, atol=2e-3, rtol=1e-3
    )


def test_a_detector_uses_the_weights_that_it_is_given(tmp_path):
    networks, path = load_networks(), tmp_path / "strict.safetensors"
    networks.calibration[-1] = -100
    save_networks(networks, path)
    detector, images = gt.HandDetector(path), synthetic_hands(1).images
    assert detector.fingerprint != gt.HandDetector().fingerprint
    assert not len(detector(images[0]))
    assert not gt.segment_hands(images, detector=detector).any()
    assert gt.segment_hands(images).any()


def test_other_files_are_refused_by_name(tmp_path):
    path = tmp_path / "cut.safetensors"
    path.write_bytes(SHIPPED_WEIGHTS.read_bytes()[:100_000])
    with pytest.raises(ValueError, match=r"cut\.safetensors is not a weights file"):
        gt.HandDetector(path)


def test_shipped_weights_are_under_8_mb():
    assert SHIPPED_WEIGHTS.stat().st_size < 8_000_000


@pytest.mark.parametrize(
    "arguments", [{"min_score": 50}, {"min_score": float("nan")}, {"max_hands": 0}]
)
def test_invalid_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gt.detect_hands(torch.zeros(3, 8, 8), **arguments)
