from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from attacks.specs import DEFAULT_REFERENCE
from study.errors import StudyError
from study.management import base
from study.management.photo_commands import PhotosCommand
from study.outputs import OutputDirectory


class Command(PhotosCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reference", default=DEFAULT_REFERENCE, metavar="NAME")
        parser.add_argument("--reference-checkpoint", default="", metavar="FILE")
        parser.add_argument(
            "--out", type=Path, default=Path("planes.png"), help="The plot: PNG, PDF or SVG."
        )
        base.add_overwrite_argument(parser)

    def handle(self, *_: Any, reference: str, out: Path, **options: Any) -> None:
        if out.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise StudyError(f"--out must end in .png, .pdf or .svg, but is {out}.")
        output = OutputDirectory(out.parent, "planes", options["overwrite"], [options["photos"]])
        output.check_writable([out.name])
        errors: list[str] = []
        with base.open_progress_bar() as progress:
            photos = self.read_photos(options["photos"], errors, progress)

            self.prepare_device(options["device"])
            from attacks.engine.planes.normality import rank_planes
            from study.reports.planes import plot_planes

            checkpoint = options["reference_checkpoint"]
            fits = rank_planes(reference, photos, checkpoint, options["device"], progress)
        rows = [(fit.name, f"{fit.neuron_count:,}", f"{fit.ks_distance:.3f}") for fit in fits]
        self.write_table([("Plane", "Neurons", "Distance from a Gaussian"), *rows])
        planes = [(fit.name, fit.ks_distance, fit.z_scores) for fit in fits]
        output.write_file(out.name, plot_planes(planes, out.suffix.removeprefix(".")))
        self.stdout.write(str(out))
        if errors:
            raise StudyError("\n".join(errors))
