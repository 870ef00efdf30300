"""The function that runs each kind of job."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from django.conf import settings

from attacks.engine.batches import map_in_threads
from attacks.engine.defences.defender import Defender
from attacks.engine.generator import Generator
from attacks.engine.measurer import Measurer
from attacks.images import Photo
from attacks.specs import Spec
from attacks.specs.defences import parse_defence
from study.config.celery import app
from study.errors import StudyError
from study.generation import evaluations, results
from study.jobs import leases, queue
from study.models import Job, Pair, Setting
from study.storage import image_store
from study.storage.retries import retry_on_transient_error
from study.worker.heartbeat import Lease

logger = logging.getLogger(__name__)
Engine = TypeVar("Engine", bound=Generator | Measurer | Defender)

# The last job's engine: consecutive jobs mostly share a setting, and building one takes seconds.
_engine_cache: dict[str, Any] = {}


def generate_pairs(job: Job, lease: Lease) -> None:
    setting = job.setting

    def build_engine(**options: Any) -> Generator | Measurer:
        photos = map_in_threads(lambda row: _load_photo(**row), setting.calibrated_on["photos"])
        options["calibration_photos"] = map_in_threads(_load_photo, setting.calibrated_on["others"])
        if isinstance(setting.spec, Spec):
            return Generator(setting.spec, photos, **options)
        return Measurer(setting.spec, photos, **options)

    engine = _prepare_engine(job, lease, build_engine, setting.spec, setting.calibrated_on)
    rows = list(job.photos.order_by("name"))
    photos = map_in_threads(
        lambda row: _load_photo(setting.get_real_digest(row), row.name, row.label, row.target), rows
    )
    if isinstance(engine, Generator):
        calibration = results.get_or_set_calibration(job, engine.calibration)
        outputs = list(engine.run(photos, lease.report_progress, calibration))
        provenance = engine.get_provenance(calibration)
    else:
        outputs = [engine.measure_images([p], [_read_supplied_png(setting, p)])[0] for p in photos]
        provenance = engine.get_provenance()
    results_by_photo = dict(zip(rows, outputs, strict=True))
    retry_on_transient_error(partial(results.store_pairs, job, results_by_photo, provenance))
    logger.info("%s: generated %d pairs.", setting, len(rows))


def evaluate_pairs(job: Job, lease: Lease) -> None:
    setting = job.setting
    defence = parse_defence(job.defence)
    digests = []
    if defence.score_count:
        digests = evaluations.get_threshold_digests(setting.study)[setting.pk]

    def build_engine(**options: Any) -> Defender:
        photos = list(map(_load_photo, digests))
        return Defender(defence, setting.measurement_spec, photos, **options)

    defender = _prepare_engine(job, lease, build_engine, defence, setting.measurement_spec, digests)
    pairs = list(setting.pairs.filter(photo__jobs=job).order_by("photo__name"))
    if not defence.transfer_model:
        _require_same_checkpoint(setting, pairs, defender.classifier.sha256)
    photos = [_load_photo(pair.real_image, "", pair.label, pair.target) for pair in pairs]
    images = [image_store.read_pixels(pair.image) for pair in pairs]
    outputs = defender.evaluate_pairs(photos, images, lease.report_progress) if pairs else []
    results_by_pair = dict(zip(pairs, outputs, strict=True))
    fingerprint = evaluations.compute_fingerprint(digests)
    retry_on_transient_error(partial(results.store_evaluations, job, results_by_pair, fingerprint))
    logger.info("%s: evaluated %d pairs on %s.", setting, len(pairs), defence.name)


HANDLERS: dict[str, Callable[[Job, Lease], None]] = {
    Job.Kind.GENERATE: generate_pairs,
    Job.Kind.EVALUATE: evaluate_pairs,
}


def _prepare_engine(job: Job, lease: Lease, build: Callable[..., Engine], *inputs: Any) -> Engine:
    """Return the engine for `inputs`, cached or from `build`, and resize `job` for its device."""
    seed = job.setting.study.seed
    if _engine_cache.get("key") != (seed, inputs):
        # The previous engine is freed first, or a GPU would have to hold both.
        _engine_cache.clear()
        _engine_cache["engine"] = build(
            device=app.conf.get("whichreal_device"),
            seed=seed,
            cache_directory=settings.HOME / "cache",
            progress=lease.report_preparation,
        )
        _engine_cache["key"] = (seed, inputs)
    engine: Engine = _engine_cache["engine"]
    is_gpu = engine.device.type == "cuda"
    photo_count = engine.choose_batch_size() if is_gpu else queue.PHOTOS_PER_CPU_JOB
    retry_on_transient_error(partial(leases.resize_job, job, photo_count))
    return engine


def _load_photo(
    image: str, name: str = "", label: int | None = None, target: int | None = None
) -> Photo:
    """Read the digest `image`. The parameters are the keys of a photo in `calibrated_on`."""
    return Photo(name or image, image_store.read_pixels(image), label, target)


def _read_supplied_png(setting: Setting, photo: Photo) -> bytes:
    if photo.name not in setting.supplied:
        raise StudyError(
            f"'{setting}' has no image for {photo.name}, which was added later. "
            "Import its images again."
        )
    return image_store.read_png(setting.supplied[photo.name])


def _require_same_checkpoint(setting: Setting, pairs: list[Pair], sha256: str) -> None:
    for pair in pairs:
        expected = pair.provenance.get("classifier_sha256", "")
        if expected != sha256:
            raise StudyError(
                f"The checkpoint of '{setting}' has changed: its SHA-256 is '{sha256:.12}', but "
                f"the pairs were generated with '{expected:.12}'. Restore the original file."
            )
