"""The bundle: an archive to publish, from which every number of the report can be recomputed."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from PIL import Image

from attacks.images import decode_png
from attacks.metrics import METRICS
from attacks.results import Progress, ignore_progress
from study.analysis.options import METHOD_VERSION
from study.errors import StudyError
from study.models import Pair, Study
from study.reports import exports
from study.reports.codebook import TABLES, PairRow
from study.reports.dataset import Dataset, JsonObject, load_dataset
from study.reports.local_paths import remove_directories
from study.reports.old_method import compute_version_1_results
from study.reports.study_report import StudyReport

BUNDLE_FORMAT = 1
README = """\
The data of a whichreal study. To check it and work out every number again:

    whichreal reproduce THIS_ARCHIVE --out report/

study.json        the design, the settings and any texts that differ from whichreal's own
stimuli/          every image, named by its SHA-256; pairs.csv says which belong together.
                  Pairs that were left out before launch have a row there, and no images
provenance.jsonl  what made each pair
trials.csv        every main trial; other_trials.csv has test drives and catch trials
codebook.csv      the meaning of every column
report.html       the report; results.json has its numbers
"""


@dataclass(frozen=True)
class Reproduction:
    report: StudyReport
    # The published numbers that do not follow from the bundle's data by the bundle's own method.
    differences: list[str]
    # The numbers that differ between the current method version and the bundle's.
    method_changes: list[str]


def write_bundle(
    study: Study, simulated: bool, file: IO[bytes], progress: Progress = ignore_progress
) -> None:
    dataset = load_dataset(study, simulated)
    settings = [
        remove_directories(setting) | {"label": setting["label"]}
        for setting in dataset.study["settings"]
    ]
    dataset = replace(dataset, study=dataset.study | {"settings": settings})
    pairs = _list_published_pairs(dataset.pairs)
    digests = {pair["real_sha256"] for pair in pairs} | {
        pair["adversarial_sha256"] for pair in pairs
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", README)
        configuration = {"format": BUNDLE_FORMAT, **dataset.study}
        archive.writestr("study.json", json.dumps(configuration, indent=1))
        for name, render in exports.get_file_renderers(StudyReport(dataset)).items():
            archive.writestr(name, render())
        archive.writestr("provenance.jsonl", _render_provenance(study))
        for index, digest in enumerate(sorted(digests)):
            progress("Packing the stimuli", index / len(digests))
            png = dataset.read_image(digest)
            archive.writestr(f"stimuli/{digest}.png", png, zipfile.ZIP_STORED)


def _render_provenance(study: Study) -> str:
    pairs = Pair.objects.filter(setting__study=study, left_out=False)
    rows = pairs.values_list("setting__label", "photo__name", "provenance")
    return "".join(
        json.dumps({"label": label, "image": image, **remove_directories(provenance)}) + "\n"
        for label, image, provenance in rows.order_by("setting", "photo__name")
    )


def _list_published_pairs(pairs: list[PairRow]) -> list[PairRow]:
    return [pair for pair in pairs if pair["use"] != "left out"]


def reproduce_report(path: Path, progress: Progress = ignore_progress) -> Reproduction:
    """Recompute the report from the bundle at `path`, an archive or its unpacked directory."""
    try:
        root = path if path.is_dir() else zipfile.Path(path)
        report = StudyReport(_read_dataset(root, path))
        expected = actual = report.to_json()
        if report.study["method_version"] == 1:
            expected = compute_version_1_results(report)
        published = json.loads((root / "results.json").read_bytes())
        differences = list(_find_differences("results", published, expected))
        differences += _find_metric_differences(report.dataset, progress)
        changes = [] if differences else _find_differences("results", published, actual, "now")
        return Reproduction(report, differences, list(changes))
    except (zipfile.BadZipFile, FileNotFoundError, KeyError, ValueError) as error:
        raise StudyError(f"{path} is not a complete whichreal bundle ({error}).") from None


def _read_dataset(root: Path | zipfile.Path, path: Path) -> Dataset:
    def read_table(name: str) -> list[Any]:
        with (root / f"{name}.csv").open("rb") as file:
            return TABLES[name].read_csv(file, f"{name}.csv")

    def read_image(digest: str) -> bytes:
        png = (root / "stimuli" / f"{digest}.png").read_bytes()
        if hashlib.sha256(png).hexdigest() != digest:
            raise StudyError(f"stimuli/{digest}.png in {path} does not match its hash.")
        return png

    study = json.loads((root / "study.json").read_bytes())
    study.setdefault("method_version", 1)
    if study.pop("format") != BUNDLE_FORMAT or study["method_version"] > METHOD_VERSION:
        raise StudyError(f"{path} was made by a later whichreal. Upgrade to read it.")
    provenance: dict[str, JsonObject] = {}
    with (root / "provenance.jsonl").open("rb") as file:
        for record in map(json.loads, file):
            provenance.setdefault(record["label"], record)
    pairs = read_table("pairs")
    digests = {pair["setting"]: pair["real_sha256"] for pair in _list_published_pairs(pairs)}
    return Dataset(
        study,
        pairs,
        read_table("participants"),
        read_table("trials"),
        read_table("other_trials"),
        read_table("evaluations") if (root / "evaluations.csv").exists() else [],
        provenance,
        {label: Image.open(io.BytesIO(read_image(digests[label]))).size for label in digests},
        read_image,
    )


def _find_differences(key: str, published: Any, actual: Any, verb: str = "found") -> Iterator[str]:
    """Yield a message for each value in the JSON `published` that `actual` does not match."""
    if isinstance(published, dict) and isinstance(actual, dict):
        for name, value in published.items():
            yield from _find_differences(f"{key}/{name}", value, actual.get(name), verb)
    elif isinstance(published, list) and isinstance(actual, list) and len(published) == len(actual):
        for index, item in enumerate(published):
            is_comparison = isinstance(item, dict) and "against" in item
            name = f"{item['setting']} minus {item['against']}" if is_comparison else index
            yield from _find_differences(f"{key}/{name}", item, actual[index], verb)
    elif isinstance(published, int | float) and isinstance(actual, float):
        if not math.isclose(published, actual, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{key}: published {published:.7g}, {verb} {actual:.7g}"
    elif published != actual:
        yield f"{key}: published {published!s:.80}, {verb} {actual!s:.80}"


def _find_metric_differences(dataset: Dataset, progress: Progress) -> Iterator[str]:
    pairs = _list_published_pairs(dataset.pairs)
    for index, pair in enumerate(pairs):
        progress("Measuring the stimuli", index / len(pairs))
        real = decode_png(dataset.read_image(pair["real_sha256"]))
        adversarial = decode_png(dataset.read_image(pair["adversarial_sha256"]))
        published = pair["metrics"]
        actual = {name: METRICS[name].function(real, adversarial) for name in published}
        yield from _find_differences(f"pairs/{pair['setting']}/{pair['image']}", published, actual)
