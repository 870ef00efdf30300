"""The names and WordNet ids of ImageNet's 1,000 classes, from timm, without importing torch."""

import json
import subprocess
import sys
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from attacks.errors import AttackError

CLASS_COUNT = 1000
TIMM_DATA_DIRECTORY = "timm/data/_info"
TIMM_QUERY = (
    "import json, timm.data; "
    "print(json.dumps(timm.data.ImageNetInfo().label_descriptions(as_dict=True)))"
)


def get_class_name(index: int) -> str:
    return _load_classes()[index][1].split(", ")[0]


def find_classes(text: str) -> list[int]:
    """Return the indices of the classes whose WordNet id or name is `text`. "crane" has two."""
    return _build_name_index().get(_normalise_name(text), [])


@cache
def _load_classes() -> list[tuple[str, str]]:
    """Return each class's WordNet id and its comma-separated names, in index order.

    timm's public API imports torch, so it runs in a subprocess, which takes seconds. Its private
    data files are read instead for as long as they have the expected path and format.
    """
    try:
        names = dict(line.split("\t") for line in _read_timm_lines("imagenet_synset_to_lemma"))
        classes = [(synset, names[synset]) for synset in _read_timm_lines("imagenet_synsets")]
        if len(classes) == CLASS_COUNT:
            return classes
    except (OSError, KeyError, ValueError):
        pass
    process = subprocess.run([sys.executable, "-Pc", TIMM_QUERY], capture_output=True, text=True)
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2]
        raise AttackError(f"timm did not list the ImageNet classes ({cause}). Reinstall timm.")
    return list(json.loads(process.stdout).items())


def _read_timm_lines(stem: str) -> list[str]:
    path = distribution("timm").locate_file(f"{TIMM_DATA_DIRECTORY}/{stem}.txt")
    return Path(str(path)).read_text(encoding="utf-8").splitlines()


def _normalise_name(name: str) -> str:
    return name.replace("_", " ").casefold()


@cache
def _build_name_index() -> dict[str, list[int]]:
    indices_by_name: dict[str, list[int]] = {}
    for index, (synset, names) in enumerate(_load_classes()):
        for key in set(map(_normalise_name, (synset, names, *names.split(", ")))):
            indices_by_name.setdefault(key, []).append(index)
    return indices_by_name
