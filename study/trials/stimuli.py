"""The images that a trial shows."""

import threading

import numpy as np
from cachetools import LRUCache, cached

from attacks.images import SIZE, Pixels, encode_png
from study.authoring import locking
from study.models import Study
from study.protocols import get_protocol
from study.storage import image_store
from study.trials import queries
from study.trials.errors import AccessDeniedError
from study.trials.handover import LOOKAHEAD
from study.trials.tokens import TokenClaims

CATCH_BLOCK_SIZE = 8
# A real image is in every setting's pairs, and a catch trial in every run.
CACHE_BYTES = 24 * 2**20


@cached(LRUCache(CACHE_BYTES, getsizeof=len), lock=threading.Lock())
def _read_cached_png(real_digest: str, is_catch_image: bool) -> bytes:
    if is_catch_image:
        return encode_png(make_catch_image(image_store.read_pixels(real_digest)))
    return image_store.read_png(real_digest)


@locking.cache_if_frozen
def list_image_sizes(study: Study) -> list[dict[str, int]]:
    sizes = set(study.settings.values_list("width", "height"))
    if study.catch_trial_count or not sizes:
        sizes.add((SIZE, SIZE))
    return [{"width": width, "height": height} for width, height in sorted(sizes)]


def build_stimulus(claims: TokenClaims, position: int) -> bytes:
    """Concatenate the trial's PNGs, padded to equal length so that no length reveals the answer."""
    trial = queries.get_trial_images(claims, position)
    if not trial.trials_shown <= position < trial.trials_done + LOOKAHEAD:
        raise AccessDeniedError
    real_png = _read_cached_png(trial.real_image, False)
    if trial.adversarial_image:
        adversarial_png = image_store.read_png(trial.adversarial_image)
    else:
        adversarial_png = _read_cached_png(trial.real_image, True)
    pngs = get_protocol().arrange_images(trial.adversarial_side, real_png, adversarial_png)
    padded_length = max(map(len, pngs))
    return b"".join(png.ljust(padded_length, b"\0") for png in pngs)


def make_catch_image(real_image: Pixels) -> Pixels:
    """Add blocks of colour and brightness noise, which are obvious with any colour vision."""
    height, width, _ = real_image.shape
    blocks = np.random.default_rng(0).integers(-120, 120, (height, width, 3))
    noise = blocks.repeat(CATCH_BLOCK_SIZE, 0)[:height].repeat(CATCH_BLOCK_SIZE, 1)[:, :width]
    return np.asarray((real_image + noise).clip(0, 255), np.uint8)
