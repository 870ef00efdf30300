"""Decoding images into 8-bit RGB arrays, and encoding those as PNG."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from attacks.errors import AttackError

Pixels = NDArray[np.uint8]

SIZE = 224
SHORT_SIDE = 256
MAX_MEGAPIXELS = 80
MIN_SUPPLIED_SIDE = 32
MAX_SUPPLIED_SIDE = 1024
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP")
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, TIFF or BMP"
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif"}
    | {".heic", ".heif", ".hif", ".tif", ".tiff", ".bmp"}
)
PIXELS_PER_STRIP = 2_000_000
MAX_PIXELS_PER_RESIZE = 13_000_000
BILINEAR = Image.Resampling.BILINEAR
# The EXIF orientations in which upright rows are stored as columns, and those in which the upright
# photo's top is stored last.
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
REVERSED_ORIENTATIONS = (3, 4, 7, 8)

register_heif_opener()


@dataclass(frozen=True, eq=False)
class Photo:
    """A real image, of shape (224, 224, 3) if it is to be attacked.

    `label` and `target` count from 0. By default they are the prediction and a seeded random class.
    """

    name: str
    pixels: Pixels
    label: int | None = None
    target: int | None = None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.pixels.tobytes()).hexdigest()


def read_photo(source: Path | IO[bytes], name: str) -> Pixels:
    """Decode a photo upright and in sRGB, resize its short side to 256 and crop the centre 224."""
    with _open_image(source, name) as image:
        return _resize_and_crop(image, _build_srgb_transform(image))


def read_photo_variants(source: Path | IO[bytes], name: str) -> tuple[Pixels, Pixels]:
    """Return the result of `read_photo`, and the same crop with the colour profile ignored."""
    with _open_image(source, name) as image:
        transform = _build_srgb_transform(image)
        pixels = _resize_and_crop(image, transform)
        return pixels, _resize_and_crop(image, None) if transform else pixels


@dataclass(frozen=True, eq=False)
class ExactImage:
    # The decoded values, whatever its colour profile.
    pixels: Pixels
    # The file's format, or "" if it is lossless.
    lossy_format: str = ""
    # The mean of a JPEG's luminance quantisation table: 1 at quality 100, and 29 at 75.
    quantisation_step: float = 0
    # From the file's colour profile, or None without a usable one.
    srgb_transform: ImageCms.ImageCmsTransform | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @cached_property
    def srgb_pixels(self) -> Pixels:
        return convert_pixels(self.pixels, self.srgb_transform)

    @cached_property
    def is_srgb(self) -> bool:
        return is_nearly_equal(self.srgb_pixels, self.pixels)


def is_nearly_equal(first: Pixels, second: Pixels) -> bool:
    return bool(np.abs(first.astype(np.int16) - second).max() <= 1)


def convert_pixels(pixels: Pixels, transform: ImageCms.ImageCmsTransform | None) -> Pixels:
    return np.asarray(_convert_to_rgb(Image.fromarray(pixels), transform)) if transform else pixels


def read_exact_image(source: Path | IO[bytes], name: str) -> ExactImage:
    """Decode a supplied image upright, without resampling it or converting its colours."""
    with _open_image(source, name) as image:
        if not MIN_SUPPLIED_SIDE <= min(image.size) <= max(image.size) <= MAX_SUPPLIED_SIDE:
            raise AttackError(
                f"{name} is {image.width} x {image.height}. "
                f"Each side must be from {MIN_SUPPLIED_SIDE} to {MAX_SUPPLIED_SIDE:,} pixels."
            )
        if _has_16_bit_samples(image):
            raise AttackError(
                f"{name} has 16-bit samples, and participants see only 8. Save it as 8-bit RGB."
            )
        lossy_format = _get_lossy_format(image, source)
        tables = getattr(image, "quantization", None) or {0: [0]}
        ImageOps.exif_transpose(image, in_place=True)
        is_transparent = (
            image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255
        )
        if is_transparent or image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA"):
            raise AttackError(f"{name} has transparency or is not 8-bit RGB. Save it as 8-bit RGB.")
        return ExactImage(
            np.asarray(image.convert("RGB")),
            lossy_format,
            fmean(tables[min(tables)]),
            _build_srgb_transform(image),
        )


def _has_16_bit_samples(image: ImageFile.ImageFile) -> bool:
    """Check the raw mode before loading, because Pillow opens 16-bit colour as mode RGB."""
    return image.format in ("PNG", "TIFF") and any(";16" in str(tile.args) for tile in image.tile)


def _get_lossy_format(image: Image.Image, source: Path | IO[bytes]) -> str:
    if image.format == "WEBP":
        return "" if _is_lossless_webp(source) else "lossy WebP"
    if image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression")):
        return "JPEG"
    return str(image.format) if image.format in ("AVIF", "HEIF") else ""


def _is_lossless_webp(source: Path | IO[bytes]) -> bool:
    """Look for the lossless bitstream among the RIFF chunks, which Pillow does not report."""
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
        file.seek(len(b"RIFF....WEBP"))
        while header := file.read(8):
            if header.startswith(b"VP8L"):
                return True
            size = int.from_bytes(header[4:], "little")
            file.seek(size + size % 2, io.SEEK_CUR)
    return False


@contextmanager
def _open_image(source: Path | IO[bytes], name: str) -> Iterator[ImageFile.ImageFile]:
    size_error = AttackError(f"{name} has over {MAX_MEGAPIXELS} megapixels. Scale it down first.")
    try:
        # Unlike the image's own context manager, `closing` frees the decoded pixels.
        with closing(Image.open(source, formats=FORMATS)) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise size_error
            if image.mode in ("F", "I"):
                raise AttackError(f"{name} has 32-bit samples. Save it with 8 bits.")
            yield image
    except Image.DecompressionBombError:
        raise size_error from None
    except UnidentifiedImageError:
        raise AttackError(f"{name} is not a {FORMAT_NAMES} image. Replace or remove it.") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise AttackError(f"{name} is damaged ({cause}). Replace or remove it.") from None


def _build_srgb_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    return _build_profile_transform(profile, image.mode) if profile else None


@lru_cache(maxsize=16)
def _build_profile_transform(profile: bytes, image_mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None for a profile that is damaged or does not fit the mode: viewers ignore those."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
        if mode == "RGB" or mode == image_mode or mode == Image.getmodebase(image_mode):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        pass
    return None


def _convert_to_rgb(
    image: Image.Image, transform: ImageCms.ImageCmsTransform | None
) -> Image.Image:
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255 instead of scaling.
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if transform:
        return transform.apply(image.convert(transform.input_mode))
    return image.convert("RGB")


def _resize_and_crop(image: Image.Image, transform: ImageCms.ImageCmsTransform | None) -> Pixels:
    # Loading comes first, because it applies a TIFF's orientation.
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    width, height = image.size[::-1] if orientation in TRANSPOSED_ORIENTATIONS else image.size
    left, top, right, bottom = _compute_crop_box(width, height)
    is_large = width > SIZE and width * height > MAX_PIXELS_PER_RESIZE
    strips = []
    for strip in _split_upright(image, orientation):
        strip = _convert_to_rgb(strip, transform)
        if is_large:
            # The filter is separable, so each strip's rows can be resampled before any column is.
            strip = strip.resize((SIZE, strip.height), BILINEAR, (left, 0, right, strip.height))
        strips.append(np.asarray(strip))
    box = (0, top, SIZE, bottom) if is_large else (left, top, right, bottom)
    return np.asarray(Image.fromarray(np.concatenate(strips)).resize((SIZE, SIZE), BILINEAR, box))


def _compute_crop_box(width: int, height: int) -> tuple[float, float, float, float]:
    """Return the part of the photo that a resize to SHORT_SIDE and a centre crop to SIZE keep."""
    if width == height == SIZE:
        return 0, 0, SIZE, SIZE
    resized = [side * SHORT_SIDE // min(width, height) for side in (width, height)]
    left, top = (round((side - SIZE) / 2) for side in resized)
    x_scale = width / resized[0]
    y_scale = height / resized[1]
    return left * x_scale, top * y_scale, (left + SIZE) * x_scale, (top + SIZE) * y_scale


def _split_upright(image: Image.Image, orientation: int | None) -> Iterator[Image.Image]:
    """Yield the upright photo as horizontal strips from the top, without a full-size copy."""
    is_transposed = orientation in TRANSPOSED_ORIENTATIONS
    width, height = image.size[::-1] if is_transposed else image.size
    step = max(1, PIXELS_PER_STRIP // width)
    starts = range(0, height, step)
    for start in reversed(starts) if orientation in REVERSED_ORIENTATIONS else starts:
        end = min(start + step, height)
        strip = image.crop((start, 0, end, width) if is_transposed else (0, start, width, end))
        ImageOps.exif_transpose(strip, in_place=True)
        yield strip


def encode_png(pixels: Pixels, compression: int = 6) -> bytes:
    """Encode `pixels` with no alpha, EXIF, colour profile or gamma that a browser might apply."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=compression)
    return buffer.getvalue()


def decode_png(png: bytes) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(png), formats=["PNG"]))
