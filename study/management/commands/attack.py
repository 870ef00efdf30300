from argparse import ArgumentError, ArgumentParser
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from attacks.images import Photo
from attacks.results import Progress
from attacks.specs import (
    Spec,
    get_attack_families,
    list_parameters,
    parse_setting,
    split_setting_name,
)
from study.authoring.label_accuracy import format_accuracy_warning
from study.errors import StudyError
from study.management import base
from study.management.photo_commands import PhotosCommand
from study.outputs import OutputDirectory
from study.reports.pair_directory import PairDirectory
from study.reports.pairs import format_summary_line

# Reversed, so that a parameter of several attacks keeps the description of the first.
PARAMETERS = {
    parameter.name: parameter
    for spec_class in reversed(get_attack_families().values())
    for parameter in list_parameters(spec_class)
    if parameter.name != "strength"
}


class Command(PhotosCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--setting",
            action="append",
            required=True,
            metavar="NAME",
            help="Such as BIM4 or D2B30; repeat for more.",
        )
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")
        base.add_overwrite_argument(parser)
        parser.add_argument(
            "--labels", type=Path, metavar="FILE", help="CSV or spreadsheet: image, label, target."
        )
        parser.add_argument(
            "--calibration",
            type=Path,
            metavar="DIR",
            help="Other photos for D²B's neuron statistics.",
        )
        parser.add_argument("--seed", type=int, default=0, help="Random seed for missing targets.")
        parser.add_argument(
            "--untargeted",
            action="store_const",
            dest="goal",
            const="untargeted",
            help="The same as --goal untargeted.",
        )
        self.parameter_names = []
        for name, parameter in PARAMETERS.items():
            keywords: dict[str, Any] = {"metavar": "|".join(map(str, parameter.choices)) or None}
            if parameter.value_type is bool:
                keywords = {"action": "store_const", "const": True}
            help_text = parameter.description.replace("%", "%%")
            # A plug-in's parameter may have the name of one of this command's options.
            with suppress(ArgumentError):
                parser.add_argument(f"--{name.replace('_', '-')}", help=help_text, **keywords)
                self.parameter_names.append(name)

    def handle(self, *_: Any, out: Path, labels: Path | None, **options: Any) -> None:
        values = {name: options[name] for name in self.parameter_names if options[name] is not None}
        specs = _parse_specs(options["setting"], values)
        _check_no_overlap(options["photos"], out, specs)
        output = OutputDirectory(out, "attack", options["overwrite"], [labels] if labels else [])
        errors: list[str] = []
        with base.open_progress_bar() as progress:
            photos = self.read_photos(options["photos"], errors, progress, labels)
            calibration_photos = []
            if options["calibration"]:
                calibration_photos = self.read_photos(options["calibration"], errors, progress)
            directory = PairDirectory(output, photos)
            for spec in specs:
                directory.check_writable(spec.name)

            self.prepare_device(options["device"])
            from attacks.engine.generator import Generator

            for spec in specs:
                generator = Generator(
                    spec,
                    photos,
                    calibration_photos=calibration_photos,
                    device=options["device"],
                    seed=options["seed"],
                    progress=progress,
                )
                missing_photos = directory.begin_setting(spec, generator.get_provenance())
                results = generator.run(missing_photos, partial(_report_stage, spec.name, progress))
                for photo, result in zip(missing_photos, results, strict=True):
                    directory.add_pair(spec.name, photo, result)
        for spec in specs:
            self._write_summary(spec.name, directory, photos)
        if errors:
            raise StudyError("\n".join([*errors, f"The other photos' pairs are in {out}."]))

    def _write_summary(self, setting: str, directory: PairDirectory, photos: list[Photo]) -> None:
        rows = directory.get_setting_rows(setting)
        self.stdout.write(format_summary_line(setting, rows))
        labelled_names = {photo.name for photo in photos if photo.label is not None}
        labelled_rows = [row for row in rows if row["image"] in labelled_names]
        correct_count = sum(row["real_prediction"] == row["label"] for row in labelled_rows)
        if warning := format_accuracy_warning(setting, correct_count, len(labelled_rows)):
            self.write_warning(warning)


def _report_stage(setting: str, progress: Progress, stage: str, progress_fraction: float) -> None:
    progress(f"{setting}: {stage.lower()}", progress_fraction)


def _check_no_overlap(photos_path: Path, output_directory: Path, specs: list[Spec]) -> None:
    if output_directory.resolve().is_relative_to(photos_path.resolve()):
        raise StudyError(
            f"--out is inside {photos_path}, where the next run would attack it. Choose another."
        )
    for spec in specs:
        if photos_path.resolve().is_relative_to((output_directory / spec.name).resolve()):
            raise StudyError(
                f"The images of {spec.name} would replace the photos. Choose another --out."
            )


def _parse_specs(names: list[str], values: dict[str, str]) -> list[Spec]:
    """Return a spec for each distinct setting, with those of `values` that its attack accepts."""
    spec_classes = [split_setting_name(name)[0] for name in names]
    for key in values:
        if not any(key in spec_class.model_fields for spec_class in spec_classes):
            raise StudyError(f"--{key.replace('_', '-')} applies to none of these settings.")
    specs = []
    for name, spec_class in zip(names, spec_classes, strict=True):
        accepted = {key: value for key, value in values.items() if key in spec_class.model_fields}
        specs.append(parse_setting(name, **accepted))
    return list(dict.fromkeys(specs))
