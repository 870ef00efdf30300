"""The output directory of `attack`. A later run adds to it, and never replaces a pair."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from attacks.images import Photo, Pixels, decode_png, encode_png
from attacks.provenance import check_same_plug_in
from attacks.results import Result
from attacks.specs import Spec
from study.errors import StudyError
from study.inputs.names import build_png_name
from study.outputs import OutputDirectory
from study.reports.codebook import PairResult
from study.reports.schema import Schema

TABLE_NAME = "pairs.csv"
PROVENANCE_NAME = "provenance.json"
REAL_DIRECTORY = "real"
QuantileDistance = Annotated[float | None, "The plane's ℓ∞ quantile distance, if measured."]


class AttackRow(PairResult):
    quantile_conv1_2: QuantileDistance
    quantile_conv2_2: QuantileDistance
    quantile_conv3_3: QuantileDistance


SCHEMA = Schema(AttackRow)


class PairDirectory:
    def __init__(self, output: OutputDirectory, photos: Sequence[Photo]) -> None:
        self.output = output
        self.photos = photos
        self.rows = self._read_table()
        for photo in photos:
            path = output.path / _build_image_name(REAL_DIRECTORY, photo)
            if path.exists() and not _has_pixels(path, photo.pixels):
                raise self._build_conflict_error(f"another photo named {photo.name}")

    def _read_table(self) -> list[AttackRow]:
        path = self.output.path / TABLE_NAME
        rows = []
        if path.is_file():
            content = path.read_bytes()
            with suppress(StudyError, ValueError):
                rows = SCHEMA.read_csv(io.BytesIO(content), str(path))
            # Adding rows loses nothing of a table that would be written back byte for byte.
            if SCHEMA.render_csv(rows) == content:
                self.output.adopt_file(TABLE_NAME)
        self.output.check_writable([TABLE_NAME])
        return rows

    def check_writable(self, setting: str) -> None:
        """Raise StudyError if the missing pairs of `setting` would replace a user's file."""
        names = [_build_image_name(setting, photo) for photo in self._list_missing_photos(setting)]
        if not self.get_setting_rows(setting):
            names.append(f"{setting}/{PROVENANCE_NAME}")
        self.output.check_writable(names)

    def begin_setting(self, spec: Spec, provenance: dict[str, Any]) -> list[Photo]:
        """Write `provenance` unless existing pairs contradict it. Return the unpaired photos."""
        setting = provenance["setting"]
        file_name = f"{setting}/{PROVENANCE_NAME}"
        rows = {row["image"]: row for row in self.get_setting_rows(setting)}
        if rows and (self.output.path / file_name).exists():
            previous = json.loads((self.output.path / file_name).read_bytes())
            plug_in = provenance["calibration"].get("plug_in")
            check_same_plug_in(setting, previous["calibration"].get("plug_in"), plug_in)
            has_same_inputs = all(
                previous[key] == provenance[key] for key in ("seed", "calibration")
            )
            if type(spec)(**previous["parameters"]) != spec or not has_same_inputs:
                conflict = f"{setting} pairs made with other parameters or calibration photos"
                raise self._build_conflict_error(conflict)
            if previous.keys() <= provenance.keys():
                self.output.adopt_file(file_name)
        for photo in self.photos:
            for name, requested in (("label", photo.label), ("target", photo.target)):
                existing = rows[photo.name].get(name) if photo.name in rows else None
                if None not in (existing, requested) and existing != requested:
                    conflict = f"a {setting} pair of {photo.name} with another {name}"
                    raise self._build_conflict_error(conflict)
        self.output.write_file(file_name, json.dumps(provenance, indent=1).encode())
        return self._list_missing_photos(setting)

    def add_pair(self, setting: str, photo: Photo, result: Result) -> None:
        real_name = _build_image_name(REAL_DIRECTORY, photo)
        if not (self.output.path / real_name).exists():
            self.output.write_file(real_name, encode_png(photo.pixels))
        self.output.write_file(_build_image_name(setting, photo), result.png)
        key = (photo.name, setting)
        self.rows = [row for row in self.rows if (row["image"], row["setting"]) != key]
        values = {**result.details, **result.to_row(), "image": photo.name, "setting": setting}
        self.rows.append(SCHEMA.build_row(values))
        self.output.write_file(TABLE_NAME, SCHEMA.render_csv(self.rows))

    def get_setting_rows(self, setting: str) -> list[AttackRow]:
        return [row for row in self.rows if row["setting"] == setting]

    def _list_missing_photos(self, setting: str) -> list[Photo]:
        paired_names = {row["image"] for row in self.get_setting_rows(setting)}
        return [
            photo
            for photo in self.photos
            if photo.name not in paired_names
            or not (self.output.path / _build_image_name(setting, photo)).exists()
        ]

    def _build_conflict_error(self, conflict: str) -> StudyError:
        return StudyError(f"{self.output.path} already holds {conflict}. Choose another --out.")


def _build_image_name(directory_name: str, photo: Photo) -> str:
    return f"{directory_name}/{build_png_name(photo.name)}"


def _has_pixels(path: Path, pixels: Pixels) -> bool:
    try:
        return np.array_equal(decode_png(path.read_bytes()), pixels)
    except OSError:
        return False
