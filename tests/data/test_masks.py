import numpy as np
import pytest
import torch
from PIL import Image

from gesturetorch import data
from gesturetorch.data.masks import belongs_to_image, is_corrected
from gesturetorch.data.notes import read_note
from gesturetorch.data.photos import enlarge_mask, read_photo

MASK = np.hypot(*(np.mgrid[:24, :32] - 10)) < 7
ONES = MASK.astype(np.uint8)
LABELS = np.array([[0, 1, 2], [2, 0, 0]], np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


def paletted(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


def saved(tmp_path, image, name="a.png", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(tmp_path / name, **options)
    return tmp_path / name


BINARY = {
    "0 and 1": ONES,
    "0 and 255": ONES * 255,
    "1-bit": MASK,
    "16-bit": ONES * np.uint16(65535),
    "16-bit 0 and 1": ONES.astype(np.uint16),
    "rgb": np.dstack([ONES * 255] * 3),
    "opaque rgba": np.dstack([ONES * 255] * 3 + [np.full_like(ONES, 255)]),
    "palette": paletted(ONES, [0, 0, 0, 128, 0, 0]),
    "white first": paletted(1 - ONES, [255, 255, 255, 0, 0, 0]),
    "no black": paletted(ONES, [255, 255, 255, 0, 0, 200]),
    "blank palette": paletted(ONES, [0] * 6),
    "white ink": np.dstack([np.full_like(ONES, 255), ONES * 255]),
    "black ink": np.dstack([ONES * 0, ONES * 255]),
    "cut-out": np.dstack([NOISE, ONES * 255]),
}


@pytest.mark.parametrize("kind", BINARY)
def test_every_binary_file_is_the_same_mask_and_the_same_seeds(tmp_path, kind):
    path = saved(tmp_path, BINARY[kind])
    mask, scored = data.read_mask(path, (24, 32))
    assert mask.tolist() == MASK.tolist()
    assert scored.all()
    if kind != "cut-out":  # Its colours could be strokes of both kinds.
        assert data.read_seeds(path).tolist() == ONES.tolist()


def test_jpeg_ringing_and_one_colour_on_black(tmp_path):
    for path in (
        saved(tmp_path, ONES * 255, "a.jpg"),
        saved(tmp_path, np.dstack([ONES * 200, 0 * ONES, ONES])),
    ):
        assert data.read_mask(path).mask.tolist() == MASK.tolist()


@pytest.mark.parametrize(
    "image",
    [
        np.array([[0, 255, 128]], np.uint8),
        paletted(np.array([[2, 0, 1]], np.uint8), [255] * 3 + [128] * 3 + [0] * 3),
        paletted(np.array([[0, 2, 1]], np.uint8), [0, 0, 0, 224, 224, 192, 0, 128, 0]),
    ],
)
def test_unscored_pixels(tmp_path, image):
    mask, scored = data.read_mask(saved(tmp_path, image))
    assert (mask.tolist(), scored.tolist()) == ([[False, True, False]], [[True, True, False]])


def test_seeds_by_level_by_index_and_after_an_editor_made_them_rgb(tmp_path):
    data.write_seeds(tmp_path / "ours.png", torch.tensor(LABELS))
    ours = Image.open(tmp_path / "ours.png")
    assert np.asarray(ours).tolist() == LABELS.tolist()
    for image in (
        LABELS,
        paletted(LABELS, [0, 0, 0, 0, 255, 0, 0, 0, 255]),
        ours,
        ours.convert("RGB"),
    ):
        assert data.read_seeds(saved(tmp_path, image)).tolist() == LABELS.tolist()


def test_a_trimap_is_never_taken_for_seeds(tmp_path):
    path = saved(tmp_path, np.array([[0, 128, 255]], np.uint8))
    assert data.read_trimap(path).tolist() == [[2, 0, 1]]
    with pytest.raises(ValueError, match=r"a\.png holds the values 0, 128, 255.*--trimaps"):
        data.read_seeds(path)


def test_opencv_labels(tmp_path):
    labels = np.array([[0, 1, 2, 3]], np.uint8)
    assert data.seeds_from_opencv(labels).tolist() == [[2, 1, 0, 0]]
    with pytest.raises(ValueError, match="seeds_from_opencv"):
        data.read_seeds(saved(tmp_path, labels))
    with pytest.raises(ValueError, match="hold 0, 255"):
        data.seeds_from_opencv(torch.tensor([0, 255]))


@pytest.mark.parametrize("read", [data.read_mask, data.read_seeds, data.read_trimap])
def test_wrong_sizes_and_meaningless_values_are_named(tmp_path, read):
    with pytest.raises(ValueError, match=r"a\.png is 32×24 pixels, but its upright image is 24×32"):
        read(saved(tmp_path, MASK), (32, 24))
    with pytest.raises(ValueError, match=r"a\.png holds the values 0, 37, but"):
        read(saved(tmp_path, ONES * 37))
    with pytest.raises(ValueError, match=r"a\.jpg holds the colours .* more, but"):
        read(saved(tmp_path, NOISE, "a.jpg"))


def test_masks_are_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    mask = data.read_mask(saved(tmp_path, MASK, exif=exif)).mask
    assert mask.tolist() == np.rot90(MASK, -1).tolist()


def test_written_masks_and_their_notes(tmp_path):
    path = tmp_path / "new" / "a.png"
    data.write_mask(path, torch.tensor(MASK), {"label": "手"})
    assert np.asarray(Image.open(path)).tolist() == (ONES * 255).tolist()
    assert read_note(path) == {"label": "手"}
    assert not is_corrected(path)
    data.write_corrected_mask(path, torch.tensor(MASK))
    assert is_corrected(path)
    path.write_bytes(path.read_bytes()[:-20])
    assert read_note(path) == {}
    assert read_note(saved(tmp_path, MASK)) is None


def test_corrected_mask_is_tied_to_image_content(tmp_path):
    path, mask = tmp_path / "corrected.png", torch.tensor(MASK)
    for name, content in ("a.jpg", b"first"), ("copy.jpg", b"first"), ("b.jpg", b"other"):
        (tmp_path / name).write_bytes(content)
    data.write_corrected_mask(path, mask)
    assert belongs_to_image(path, tmp_path / "b.jpg")
    for image_path in tmp_path / "a.jpg", None:  # None keeps the recorded image.
        data.write_corrected_mask(path, mask, image_path)
        assert belongs_to_image(path, tmp_path / "copy.jpg")
        assert not belongs_to_image(path, tmp_path / "b.jpg")


def test_thin_strokes_and_boxes_survive_shrinking(tmp_path):
    seeds = torch.zeros(60, 80, dtype=torch.uint8)
    seeds[13, 21], seeds[50, 70], seeds[0, 0], seeds[1, 1] = 1, 2, 1, 2
    data.write_seeds(tmp_path / "seeds.png", seeds)
    path = saved(tmp_path, np.zeros((60, 80), np.uint8))
    photo = read_photo(path, 20, (21, 13, 22, 14), tmp_path / "seeds.png")
    assert photo.seeds.nonzero().tolist() == [[3, 5], [12, 17]]
    assert (photo.box, photo.full_box(photo.box)) == ((5, 3, 6, 4), (20, 12, 24, 16))
    full = enlarge_mask(torch.zeros(15, 20, dtype=torch.bool), photo.size, photo.full_seeds)
    assert torch.equal(full, seeds == 1)


@pytest.mark.parametrize(
    "inks", [["white", "black"], ["#00ff00", "#00f000", "#ff0000", "#f00000", "#e00000"]]
)
def test_strokes_of_two_kinds_on_transparency_are_never_merged(tmp_path, inks):
    image = Image.new("RGBA", (8, 2))
    for x, ink in enumerate(inks):
        image.paste(ink, (x, 0, x + 1, 1))
    image.save(tmp_path / "seeds.png")
    with pytest.raises(ValueError, match="several colours on transparency"):
        data.read_seeds(tmp_path / "seeds.png")
