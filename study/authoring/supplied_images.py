"""Importing supplied images, which are measured and shown exactly as they were decoded."""

from collections.abc import Iterable, Sequence
from statistics import mode

import numpy as np

from attacks.images import SIZE, ExactImage, read_exact_image
from attacks.results import Progress, ignore_progress
from attacks.specs import SettingSpec
from study.authoring import attack_settings, locking
from study.errors import StudyError
from study.inputs import pair_checks
from study.inputs.photos import SourceFile
from study.inputs.supplied_files import FileMatches, SuppliedFiles, join_paths
from study.models import Photo, Setting, Study
from study.storage import image_cleanup, image_store

REAL_IMAGES_HINT = (
    "If your method started from other images than the study's photos, give those as real_images "
    "in a study file, or under Real images in the admin."
)
SAME_ENCODING_HINT = "Save both images of each pair in the same way."
ALLOW_MISALIGNED_HINT = (
    "If the attack itself moves or redraws the content, set allow_misaligned = true in a study "
    "file, or tick Allow misaligned in the admin."
)
SKIP_MISSING_HINT = (
    "Give each photo an image with the same file stem. To continue without these pairs, set "
    "skip_missing = true in a study file, or tick Skip missing in the admin."
)


def import_setting(
    study: Study,
    label: str,
    files: SuppliedFiles,
    spec: SettingSpec,
    setting: Setting | None = None,
) -> list[str]:
    """Add a setting, or replace the images of `setting`. Return warnings for the user."""
    locking.require_draft(study)
    with image_cleanup.protect_images():
        spec, images, warnings = prepare_setting(label, files, spec, study.photos.all())
        with locking.lock_draft_study(study), image_cleanup.delete_unused_images(study):
            attack_settings.save_setting(study, spec, label, setting, images)
    return warnings


def prepare_setting(
    label: str,
    files: SuppliedFiles,
    spec: SettingSpec,
    photos: Iterable[Photo],
    progress: Progress = ignore_progress,
) -> tuple[SettingSpec, attack_settings.SuppliedImages, list[str]]:
    """Check every pair and store its images, or raise a StudyError that names every bad file.

    Return the spec to save, the images and warnings. Call it in `image_cleanup.protect_images`.
    """
    photos = sorted(photos, key=lambda photo: photo.name)
    if not photos:
        raise StudyError("Add the photos first, then the images made from them.")
    importer = _PairImporter(files, photos)
    for index, photo in enumerate(importer.paired_photos):
        progress(f"Checking the images of {label}", index / len(importer.paired_photos))
        importer.import_pair(photo)
    images = importer.finish_import()
    if spec.measure_planes and (images.width, images.height) != (SIZE, SIZE):
        importer.errors.append(f"measure_planes needs images of {SIZE} x {SIZE}. Turn it off.")
    if importer.errors:
        heading = f"The images of '{label}' were not imported."
        raise StudyError("\n".join([heading, *importer.errors]))
    warnings = [f"'{label}': {warning}" for warning in importer.warnings]
    has_targets = all(photo.target is not None for photo in importer.paired_photos)
    if not has_targets and "goal" not in spec.model_fields_set:
        spec = spec.model_copy(update={"goal": "untargeted"})
        warnings.insert(0, f"Not every photo has a target, so '{label}' is measured as untargeted.")
    return spec, images, warnings


class _PairImporter:
    """Reads, checks and stores the pairs of one setting, collecting errors instead of raising."""

    def __init__(self, files: SuppliedFiles, photos: Sequence[Photo]) -> None:
        self.files = files
        self.errors: list[str] = []
        self.warnings: list[str] = []
        names = [photo.name for photo in photos]
        self.matches = self._match_files(files.sources, names, "image")
        self.real_matches = self.matches
        if files.real_sources:
            self.real_matches = self._match_files(files.real_sources, names, "real image")
        paired_names = self.matches.by_photo.keys() & self.real_matches.by_photo.keys()
        self.paired_photos = [photo for photo in photos if photo.name in paired_names]
        self.images = attack_settings.SuppliedImages(
            skipped_photos=sorted(set(names) - paired_names),
            allow_misaligned=files.allow_misaligned,
        )
        self.content_checker = pair_checks.ContentChecker()
        self.version_chooser = pair_checks.ColourVersionChooser()
        self.identical_count = 0
        # These three are keyed by photo name.
        self.encoding_differences: dict[str, str] = {}
        self.sizes: dict[str, tuple[int, int]] = {}
        # A real image with a colour profile has two versions, with and without the profile applied.
        # The alternative version is used only if the attack evidently started from it.
        self.alternative_digests: dict[str, str] = {}

    def _match_files(
        self, sources: Sequence[SourceFile], photo_names: list[str], noun: str
    ) -> FileMatches:
        matches = FileMatches(sources, photo_names)
        self.errors += matches.errors
        missing_names = [name for name in photo_names if name not in matches.by_photo]
        is_error = missing_names and not (self.files.skip_missing and matches.by_photo)
        messages = self.errors if is_error else self.warnings
        if missing_names:
            messages.append(
                f"There is no {noun} for {len(missing_names):,} photo(s): "
                f"{', '.join(missing_names)}. "
                + (SKIP_MISSING_HINT if is_error else "The setting has no pairs for them.")
            )
        if unused_paths := join_paths(matches.unmatched + matches.shadowed):
            messages.append(f"These files belong to no photo, and are not used: {unused_paths}.")
        return matches

    def import_pair(self, photo: Photo) -> None:
        name = photo.name
        image = self.matches.by_photo[name].decode(read_exact_image, self.errors)
        photo_pixels = image_store.read_pixels(photo.image)
        real: ExactImage | None = ExactImage(photo_pixels)
        alternative = None
        if self.files.real_sources:
            if real := self.real_matches.by_photo[name].decode(read_exact_image, self.errors):
                self.content_checker.add_real_image(name, photo_pixels, real.pixels)
                alternative = None if real.is_srgb else real.srgb_pixels
        elif photo.unconverted_image:
            alternative = image_store.read_pixels(photo.unconverted_image)
        if image is None or real is None:
            return
        # Without real images, a profile on the image is taken to be the one that the photo had.
        has_photo_profile = bool(photo.unconverted_image) and not self.files.real_sources
        if difference := pair_checks.find_encoding_difference(image, real, has_photo_profile):
            self.encoding_differences[name] = difference
            return
        self.sizes[name] = image.size
        self.identical_count += np.array_equal(image.pixels, real.pixels)
        closest_real = real.pixels
        if alternative is not None:
            closest_real = self.version_chooser.add_pair(image.pixels, real.pixels, alternative)
        self.content_checker.add_pair(name, closest_real, image.pixels)
        if self.errors or self.encoding_differences:
            return
        self.images.supplied[name] = image_store.save_pixels(image.pixels)
        if self.files.real_sources:
            self.images.supplied_real[name] = image_store.save_pixels(real.pixels)
        if alternative is not None:
            self.alternative_digests[name] = image_store.save_pixels(alternative)

    def finish_import(self) -> attack_settings.SuppliedImages:
        """Add the errors that show only across the pairs, and return the setting's new values."""
        hint = SAME_ENCODING_HINT if self.files.real_sources else REAL_IMAGES_HINT
        if self.encoding_differences:
            self.errors += [*self.matches.format_causes(self.encoding_differences), hint]
        self._check_sizes()
        self._check_content(hint)
        if self.matches.shadowed and self.identical_count == len(self.paired_photos):
            self.errors.append(
                "The files that have the photos' names equal the real images. Move them away, so "
                f"that these are used: {join_paths(self.matches.shadowed)}."
            )
        if not self.paired_photos and not self.errors:
            self.errors.append("No photo has both an image and a real image.")
        # One method made all images, so one choice of colour version holds for all of them.
        if self.version_chooser.is_alternative_closer():
            for photo in self.paired_photos:
                self.images.supplied_real.setdefault(photo.name, photo.image)
            self.images.supplied_real |= self.alternative_digests
        return self.images

    def _check_sizes(self) -> None:
        common_size = mode(self.sizes.values() or [(SIZE, SIZE)])
        self.images.width, self.images.height = common_size
        template = "the pair is {} x {} while most are {} x {}. Give all pairs one size"
        causes = {
            name: template.format(*size, *common_size)
            for name, size in self.sizes.items()
            if size != common_size
        }
        self.errors += self.matches.format_causes(causes)

    def _check_content(self, hint: str) -> None:
        self.content_checker.check_channel_order()
        lines = []
        for mismatches, matches in (
            (self.content_checker.images, self.matches),
            (self.content_checker.real_images, self.real_matches),
        ):
            for name, other_name in mismatches.find_swaps():
                path = matches.by_photo[name].path
                self.errors.append(f"{path} shows the photo {other_name}, not {name}. Rename it.")
                del mismatches.causes[name]
            lines += matches.format_causes(mismatches.causes)
        if self.files.allow_misaligned:
            self.warnings += lines
        elif lines:
            self.errors += [*lines, f"{hint} {ALLOW_MISALIGNED_HINT}"]
