"""Images in other color spaces are read as sRGB."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from gesturetorch.data import read_image
from gesturetorch.data.color_profiles import get_srgb_transform

SKIN = (198, 134, 106)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def encode_image(color, image_format, color_primaries, transfer_characteristics):
    image, file = Image.new("RGB", (16, 16), color), io.BytesIO()
    if image_format == "HEIF":
        codes = {"color_primaries": color_primaries, "matrix_coefficients": 6}
        image.save(
            file, "HEIF", quality=-1, transfer_characteristics=transfer_characteristics, **codes
        )
    elif image_format == "PNG":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes([color_primaries, transfer_characteristics, 0, 1]))
        image.save(file, "PNG", pnginfo=chunks)
    else:
        image.save(file, "AVIF", quality=100)
        file.seek(file.getvalue().index(b"colrnclx") + 8)
        file.write(struct.pack(">HH", color_primaries, transfer_characteristics))
    return file


def compute_error(source):
    return np.abs(read_image(source)[:, 8, 8].numpy() - np.array(SKIN)).max()


def test_linear_profile_with_srgb_in_its_name_is_applied(tmp_path):
    # The first parameters of a parametric curve are those of (a · x + b) ** gamma.
    start = SRGB_PROFILE.index(b"para") + 12
    identity = struct.pack(">5i", 1 << 16, 1 << 16, 0, 1 << 16, 0)
    profile = SRGB_PROFILE[:start] + identity + SRGB_PROFILE[start + len(identity) :]
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(profile))
    Image.new("RGB", (16, 16), (144, 61, 37)).save(tmp_path / "a.png", icc_profile=profile)
    assert compute_error(tmp_path / "a.png") == 0


@pytest.mark.parametrize("image_format", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(
    ("color", "color_primaries", "transfer_characteristics", "tolerance"),
    [
        pytest.param(SKIN, 1, 13, 1, id="srgb"),
        pytest.param((189, 138, 111), 12, 13, 2, id="display-p3"),
        pytest.param((144, 61, 37), 1, 8, 2, id="linear"),
        # One 8-bit level of an HDR curve spans up to four levels of sRGB.
        pytest.param((127, 114, 102), 9, 16, 4, id="bt2020-pq"),
        pytest.param((155, 130, 106), 9, 18, 4, id="bt2020-hlg"),
    ],
)
def test_cicp_codes_are_applied(
    image_format, color, color_primaries, transfer_characteristics, tolerance
):
    file = encode_image(color, image_format, color_primaries, transfer_characteristics)
    assert compute_error(file) <= tolerance


def test_unsupported_cicp_code_is_refused_by_name(tmp_path):
    (tmp_path / "log.png").write_bytes(encode_image(SKIN, "PNG", 1, 9).getvalue())
    with pytest.raises(ValueError, match=r"log\.png has an unsupported .*characteristics=9"):
        read_image(tmp_path / "log.png")


@pytest.mark.parametrize("codes", [(1, 13), (1, 1), (2, 2)])
def test_srgb_images_skip_the_transform(codes):
    nclx = dict(zip(("color_primaries", "transfer_characteristics"), codes, strict=True))
    assert get_srgb_transform({"nclx_profile": nclx}, "RGB") is None
    assert get_srgb_transform({"icc_profile": SRGB_PROFILE}, "RGB") is None
