"""A small study made of crops of the photos that scikit-image ships."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image

from attacks.images import SIZE
from attacks.specs import parse_setting
from study.authoring import attack_settings
from study.models import Study
from study.storage import image_cleanup, image_store
from study.storage.transactions import open_write_transaction

# Each crop is a square: (left, top, side).
CROPS_BY_FILE_NAME = {
    "astronaut.png": [(80, 10, 300), (230, 0, 280), (130, 230, 280)],
    "chelsea.png": [(75, 0, 300), (210, 60, 240)],
    "coffee.png": [(110, 0, 400), (170, 0, 260)],
    "motorcycle_left.png": [(120, 0, 500), (440, 160, 300), (90, 110, 320), (330, 0, 280)],
    "rocket.jpg": [(110, 0, 427), (200, 180, 240)],
}
# Far fewer steps than a real study's, so that the pairs are generated in a few minutes.
STEPS_BY_SETTING = {"BIM4": 40, "D2B30": 60}


@image_cleanup.protect_images()
@open_write_transaction()
def get_or_create_demo_study() -> Study:
    study, created = Study.objects.get_or_create(
        slug="demo",
        defaults={
            "title": "Which is real? A demo",
            "design": Study.Design.MIXED,
            "pairs_per_participant": 8,
            "ratings_per_pair": 100,
        },
    )
    if not created:
        return study
    for file_name, crops in CROPS_BY_FILE_NAME.items():
        path = Path(str(distribution("scikit-image").locate_file(f"skimage/data/{file_name}")))
        with Image.open(path) as photo:
            for index, (left, top, side) in enumerate(crops, start=1):
                crop = photo.resize((SIZE, SIZE), box=(left, top, left + side, top + side))
                digest = image_store.save_pixels(np.asarray(crop.convert("RGB")))
                study.photos.create(name=f"{path.stem}-{index}", image=digest)
    for name, steps in STEPS_BY_SETTING.items():
        attack_settings.save_setting(study, parse_setting(name, steps=steps))
    return study
