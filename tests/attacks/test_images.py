import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data
from torchvision import transforms

from attacks import images
from attacks.errors import AttackError
from attacks.images import decode_png, encode_png, read_photo
from tests.photos import build_swapped_profile, make_photo

PIXELS = make_photo(0).pixels


def encode_image(image, image_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def decode_photo(content):
    return read_photo(io.BytesIO(content), "cat.png").astype(int)


def test_read_photo_does_not_resample_target_size():
    assert np.array_equal(decode_photo(encode_png(PIXELS)), PIXELS)


@pytest.mark.parametrize("size", [(451, 300), (299, 299), (100, 333)])
def test_read_photo_matches_torchvision_resize_and_crop(size):
    image = Image.fromarray(data.chelsea()).resize(size)
    expected = transforms.CenterCrop(224)(transforms.Resize(256)(image))
    assert np.abs(decode_photo(encode_image(image)) - np.asarray(expected)).max() <= 1


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "WEBP"])
def test_read_photo_applies_exif_orientation(image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = Image.fromarray(PIXELS).transpose(Image.Transpose.ROTATE_90)
    assert np.array_equal(
        decode_photo(encode_image(rotated, image_format, exif=exif, lossless=True)), PIXELS
    )


def test_read_photo_scales_16_bit_samples():
    grey = PIXELS[..., 1]
    assert np.array_equal(
        decode_photo(encode_image(Image.fromarray(grey.astype(np.uint16) * 257)))[..., 0], grey
    )


@pytest.mark.parametrize(
    ("mode", "image_format"), [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "WEBP")]
)
def test_read_photo_converts_other_modes_to_rgb(mode, image_format):
    image = Image.fromarray(PIXELS).convert(mode)
    assert (
        np.abs(
            decode_photo(encode_image(image, image_format)) - np.asarray(image.convert("RGB"))
        ).mean()
        < 5
    )


def test_read_photo_composites_transparency_on_white():
    assert (decode_photo(encode_image(Image.new("RGBA", (224, 224), (9, 9, 9, 0)))) == 255).all()


def test_read_photo_applies_profile_and_encode_png_omits_it():
    pixels = decode_photo(
        encode_image(Image.fromarray(PIXELS), icc_profile=build_swapped_profile())
    )
    assert np.abs(pixels - PIXELS[..., ::-1]).max() <= 2
    png = encode_png(pixels.astype(np.uint8))
    assert Image.open(io.BytesIO(png)).info == {}
    assert np.array_equal(decode_png(png), pixels)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not a JPEG"),
        (encode_png(PIXELS)[:5000], "is damaged"),
        (encode_image(Image.fromarray(PIXELS), "JPEG")[:3000], "is damaged"),
        (encode_image(Image.new("1", (9000, 9000))), "has over 80 megapixels"),
        (encode_image(Image.new("F", (9, 9)), "TIFF"), "has 32-bit samples"),
    ],
    ids=["empty", "truncated PNG", "truncated JPEG", "too large", "float"],
)
def test_read_photo_rejects_invalid_file(content, cause):
    with pytest.raises(AttackError, match=f"cat.png {cause}"):
        decode_photo(content)


@pytest.mark.parametrize("profile", [b"not a profile", build_swapped_profile()[:200]])
def test_read_photo_ignores_damaged_profile(profile):
    assert np.array_equal(
        decode_photo(encode_image(Image.fromarray(PIXELS), icc_profile=profile)), PIXELS
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_photo_in_strips_equals_single_resize(monkeypatch, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode_image(Image.fromarray(data.chelsea()), exif=exif, compress_level=0)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    expected = decode_photo(encode_image(upright, compress_level=0))
    monkeypatch.setattr(images, "PIXELS_PER_STRIP", 20_000)
    monkeypatch.setattr(images, "MAX_PIXELS_PER_RESIZE", 0)
    assert np.abs(decode_photo(content) - expected).max() <= 1


def test_read_photo_makes_no_full_size_copy(monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.new("RGB", (4400, 3000))
    content = encode_image(image, "JPEG", exif=exif, icc_profile=build_swapped_profile())
    pixel_counts = []
    create_image = Image.Image._new

    def record_size(self, core_image):
        pixel_counts.append(core_image.size[0] * core_image.size[1])
        return create_image(self, core_image)

    monkeypatch.setattr(Image.Image, "_new", record_size)
    decode_photo(content)
    assert max(pixel_counts) < image.width * image.height / 5
