"""Matching the files of supplied images to a study's photos."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from study.inputs.names import PhotoFinder
from study.inputs.photos import SourceFile


@dataclass(frozen=True)
class SuppliedFiles:
    sources: Sequence[SourceFile]
    # Empty if the real images are the study's photos.
    real_sources: Sequence[SourceFile] = ()
    skip_missing: bool = False
    allow_misaligned: bool = False


class FileMatches:
    """Each photo's file: the one with its name, or else the one whose name contains it."""

    def __init__(self, sources: Sequence[SourceFile], photo_names: Collection[str]) -> None:
        self.by_photo: dict[str, SourceFile] = {}
        self.unmatched: list[SourceFile] = []
        # Files such as `cat_adv.png` beside a `cat.png`, which takes precedence.
        self.shadowed: list[SourceFile] = []
        self.errors: list[str] = []
        finder = PhotoFinder(photo_names)
        exact_matches = defaultdict(list)
        partial_matches = defaultdict(list)
        for source in sources:
            try:
                if name := finder.find_photo(str(source.path)):
                    exact_matches[name].append(source)
                elif name := finder.find_photo_in_stem(str(source.path)):
                    partial_matches[name].append(source)
                else:
                    self.unmatched.append(source)
            except ValueError as error:
                self.errors.append(f"{error}.")
        for name in photo_names:
            if name in exact_matches:
                self.shadowed += partial_matches[name]
            if candidates := exact_matches.get(name) or partial_matches[name]:
                self.by_photo[name] = candidates[0]
            if len(candidates) > 1:
                paths = join_paths(candidates, " and ")
                self.errors.append(f"{paths} are each for {name}. Keep one.")

    def format_causes(self, causes_by_photo: Mapping[str, str]) -> list[str]:
        """Return one line for each distinct cause, with the paths of its photos' files."""
        sources_by_cause = defaultdict(list)
        for name, cause in causes_by_photo.items():
            sources_by_cause[cause].append(self.by_photo[name])
        return [f"{join_paths(sources)}: {cause}." for cause, sources in sources_by_cause.items()]


def join_paths(sources: Iterable[SourceFile], separator: str = ", ") -> str:
    return separator.join(str(source.path) for source in sources)
