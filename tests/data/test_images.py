import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from gesturetorch.data import read_image, write_image
from gesturetorch.data.images import read_reduced

ROWS, COLUMNS = np.mgrid[:48, :64]
PIXELS = np.stack([COLUMNS * 4, ROWS * 5, 255 - COLUMNS - ROWS], -1).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)
FORMATS = ["JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "AVIF", "HEIF", "PPM"]


def distance(image, expected):
    assert image.dtype == torch.uint8
    assert image.is_contiguous()
    return np.abs(image.permute(1, 2, 0).numpy().astype(int) - np.asarray(expected)).mean()


def make_png_chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def png_header(width, height):
    header = make_png_chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = make_png_chunk(b"IDAT" + zlib.compress(b""))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + make_png_chunk(b"IEND")


@pytest.mark.parametrize("kind", FORMATS)
def test_content_decides_the_format_and_not_the_name(tmp_path, kind):
    path = tmp_path / "моя 手 1.JPG"
    PICTURE.save(path, kind)
    assert distance(read_image(path), PIXELS) < 6


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_is_an_error(tmp_path, kind):
    whole = io.BytesIO()
    PICTURE.save(whole, kind)
    (tmp_path / "cut").write_bytes(whole.getvalue()[: whole.tell() * 3 // 4])
    with pytest.raises(ValueError, match=r"cut is .*damaged"):
        read_image(tmp_path / "cut")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(9))
def test_exif_turns(tmp_path, kind, orientation):
    tagged = PICTURE.copy()
    tagged.getexif()[274] = orientation
    tagged.save(tmp_path / "a", kind, exif=tagged.getexif())
    shown = ImageOps.exif_transpose(tagged)
    assert distance(read_image(tmp_path / "a"), shown) < 3
    small, size = read_reduced(tmp_path / "a", 16)
    assert size == shown.size[::-1]
    assert distance(small, shown.reduce(4)) < 4


@pytest.mark.parametrize(
    ("mode", "options"),
    [("CMYK", {"format": "JPEG"}), ("RGB", {"format": "JPEG", "progressive": True})]
    + [(mode, {"format": "PNG"}) for mode in ("1", "L", "P", "LA", "RGBA")],
)
def test_pixel_modes(tmp_path, mode, options):
    PICTURE.convert(mode).save(tmp_path / "a", **options)
    assert distance(read_image(tmp_path / "a"), PICTURE.convert(mode).convert("RGB")) < 3


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (np.array([[0, 128 * 257, 65535]], np.uint16), "PNG"),
        (np.array([[0, 128 * 257, 65535]], ">u2"), "TIFF"),
        (np.array([[0, 128 / 255, 1]], np.float32), "TIFF"),
        (np.array([[0, 128, 255]], np.float32), "TIFF"),
    ],
)
def test_deep_grey_is_scaled_and_not_clipped(tmp_path, values, kind):
    Image.fromarray(values).save(tmp_path / "a", kind)
    assert read_image(tmp_path / "a").tolist() == [[[0, 128, 255]]] * 3


def test_nan_is_refused(tmp_path):
    Image.fromarray(np.array([[0, np.nan]], np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="NaN"):
        read_image(tmp_path / "a.tif")


def test_transparent_pixels_are_white(tmp_path):
    Image.fromarray(np.array([[[9, 9, 9, 0], [9, 8, 7, 255]]], np.uint8)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[:, 0].T.tolist() == [[255, 255, 255], [9, 8, 7]]


def test_a_colour_profile_is_applied_and_a_broken_one_is_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    for profile, expected in (swapped, PIXELS[..., ::-1]), (b"broken", PIXELS), (srgb, PIXELS):
        PICTURE.save(tmp_path / "a.png", icc_profile=profile)
        assert distance(read_image(tmp_path / "a.png"), expected) < 1


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "JPEG"])
@pytest.mark.parametrize("exif", [b"garbage!" * 4, b"MM\0*", b"II*\0\xff\xff\xff\x7f"])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_broken_exif_is_ignored(tmp_path, kind, exif):
    PICTURE.save(tmp_path / "clean", kind)
    PICTURE.save(tmp_path / "broken", kind, exif=b"Exif\0\0" + exif)
    assert torch.equal(read_image(tmp_path / "broken"), read_image(tmp_path / "clean"))


@pytest.mark.parametrize("following_chunk", [b"IDAT", b"IEND"])
@pytest.mark.parametrize(
    "chunk",
    [
        make_png_chunk(b"iTXtXML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b" " * 1_200_000)),
        make_png_chunk(b"zTXtRaw profile type xmp\0\0" + zlib.compress(b" " * 1_200_000)),
        make_png_chunk(b"tEXtComment\0text")[:-4] + bytes(4),
    ],
    ids=["large-iTXt", "large-zTXt", "wrong-crc"],
)
def test_unreadable_png_text_is_skipped_and_exif_is_kept(tmp_path, chunk, following_chunk):
    exif = Image.Exif()
    exif[274] = 3
    PICTURE.save(tmp_path / "a.png", exif=exif)
    content, limit = (tmp_path / "a.png").read_bytes(), PngImagePlugin.MAX_TEXT_CHUNK
    offset = content.index(following_chunk) - 4
    (tmp_path / "a.png").write_bytes(content[:offset] + chunk * 2 + content[offset:])
    assert distance(read_image(tmp_path / "a.png"), PIXELS[::-1, ::-1]) == 0
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_oversized_png_profile_is_refused_with_the_limit_named(tmp_path):
    PICTURE.save(tmp_path / "a.png", icc_profile=bytes(1_200_000))
    with pytest.raises(ValueError, match=r"a\.png exceeds a metadata limit: .*MAX_TEXT_CHUNK"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("kind", FORMATS)
def test_file_object_is_read_and_left_open(kind):
    file = io.BytesIO()
    PICTURE.save(file, kind)
    assert distance(read_image(file), PIXELS) < 6
    assert not file.closed


def test_max_side_only_shrinks(tmp_path):
    PICTURE.save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg", 100).shape == (3, 48, 64)
    assert read_image(tmp_path / "a.jpg", 1).shape == (3, 1, 1)
    with pytest.raises(ValueError, match="max_side"):
        read_image(tmp_path / "a.jpg", 0)


@pytest.mark.parametrize("pillow_limit", [Image.MAX_IMAGE_PIXELS, None])
def test_the_pixel_limit_is_read_from_the_header(tmp_path, monkeypatch, pillow_limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillow_limit)
    (tmp_path / "huge.png").write_bytes(png_header(15_000, 12_000))
    with pytest.raises(ValueError, match=r"huge\.png is larger than the limit of 179 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.filterwarnings("error")
def test_108_megapixels_are_read_without_a_warning(tmp_path):
    Image.new("L", (12_000, 9_000), 77).save(tmp_path / "phone.jpg")
    image, size = read_reduced(tmp_path / "phone.jpg", 400)
    assert (size, image.shape, image.unique().tolist()) == ((9_000, 12_000), (3, 300, 400), [77])


def test_missing_empty_and_foreign_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.jpg"):
        read_image(tmp_path / "a.jpg")
    for content, fault in (b"", "empty"), (b"%!PS-Adobe-3.0 EPSF-3.0", "not an image"):
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(ValueError, match=rf"a\.jpg is {fault}"):
            read_image(tmp_path / "a.jpg")


def test_a_cut_out_keeps_nothing_of_its_background(tmp_path):
    inside = COLUMNS < 20
    write_image(tmp_path / "a.png", torch.tensor(PIXELS).permute(2, 0, 1), torch.tensor(inside))
    written = np.asarray(Image.open(tmp_path / "a.png"))
    assert (written[inside] == np.asarray(PICTURE.convert("RGBA"))[inside]).all()
    assert not written[~inside].any()
