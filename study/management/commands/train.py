from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.management import base
from study.management.photo_commands import PhotosCommand

NETWORK_NAMES = ("decoder1", "decoder2", "colouriser")


class Command(PhotosCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--unseen", type=Path, required=True, metavar="DIR", help="Other photos, to score on."
        )
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")
        parser.add_argument(
            "--network", action="append", choices=NETWORK_NAMES, help="Default: all three."
        )
        parser.add_argument(
            "--steps", type=base.build_range_parser(100, 10**7), default=5000, help="Default: 5000."
        )

    def handle(self, *_: Any, out: Path, steps: int, **options: Any) -> None:
        paths = {name: out / f"{name}.safetensors" for name in options["network"] or NETWORK_NAMES}
        if existing_paths := [path for path in paths.values() if path.exists()]:
            raise StudyError(f"{existing_paths[0]} exists already. Choose another --out.")
        out.mkdir(parents=True, exist_ok=True)
        errors: list[str] = []
        with base.open_progress_bar() as progress:
            photos = self.read_photos(options["photos"], errors, progress)
            test_photos = self.read_photos(options["unseen"], errors, progress)
            for error in errors:
                self.write_warning(error)
            if {photo.digest for photo in photos} & {photo.digest for photo in test_photos}:
                raise StudyError("--unseen shares photos with the training set. Remove those.")

            device = self.prepare_device(options["device"])
            from attacks.engine.networks.training import train_network

            for name, path in paths.items():
                record = train_network(name, photos, test_photos, path, steps, device, progress)
                metrics = ", ".join(f"{key} {value}" for key, value in record.items())
                self.stdout.write(f"{path}: {metrics}")
