"""Real photos for tests: crops of those that scikit-image ships."""

from functools import cache

from PIL import Image, ImageCms
from skimage import data

from attacks.images import SIZE, Photo

SMALL_MODEL = "resnet18.a1_in1k"


@cache
def _load_source_images():
    return [data.chelsea(), data.coffee(), data.astronaut(), data.rocket()]


def make_photo(index, label=None, target=None):
    """Return a photo whose pixels differ for each `index`."""
    crop_index, source_index = divmod(index, 4)
    top = 20 + crop_index % 8 * 7
    left = 100 + crop_index // 8 * 3
    pixels = _load_source_images()[source_index][top : top + SIZE, left : left + SIZE].copy()
    return Photo(f"photo{index:03}", pixels, label, target)


def write_photos(directory, count):
    directory.mkdir(parents=True, exist_ok=True)
    for photo in map(make_photo, range(count)):
        Image.fromarray(photo.pixels).save(directory / f"{photo.name}.png", compress_level=1)
    return sorted(directory.iterdir())


def write_robust_checkpoint(path, epoch=90):
    """Write `SMALL_MODEL`'s published weights in the Madry lab's format, and return the path."""
    import timm
    import torch

    model = timm.create_model(SMALL_MODEL, pretrained=True)
    state = {
        f"module.{prefix}.{key}": tensor
        for key, tensor in model.state_dict().items()
        for prefix in ("model", "attacker.model")
    }
    for key in ("mean", "std"):
        values = torch.tensor(model.pretrained_cfg[key])
        state[f"module.normalizer.new_{key}"] = values.view(3, 1, 1)
    torch.save({"model": state, "epoch": epoch}, path)
    return str(path)


def build_swapped_profile():
    """Return an ICC profile that is sRGB with its red and blue primaries exchanged."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
