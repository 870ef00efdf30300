"""Identifying the code of a plug-in's attack."""

import hashlib
import pkgutil
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from attacks.provenance import PlugInIdentity
from attacks.specs import Spec
from attacks.specs.registry import BUILT_IN_SPECS, ENTRY_POINT_GROUP


@cache
def identify_plug_in(spec_class: type[Spec]) -> PlugInIdentity:
    """Return the package, version and source hash of `spec_class`, or None if it is built in.

    The result is cached, because a process keeps running imported code after its files change.
    """
    if spec_class in BUILT_IN_SPECS:
        return None
    attack_class = pkgutil.resolve_name(spec_class.implementation)
    packages = {cls.__module__.partition(".")[0] for cls in (spec_class, attack_class)}
    paths = {path for package in packages for path in _list_source_files(package)}
    identity = {"package": spec_class.__module__, "version": "unknown"}
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        distribution = entry_point.dist
        if distribution and entry_point.module.partition(".")[0] in packages:
            identity = {"package": distribution.name, "version": distribution.version}
            paths |= {
                Path(file.locate()) for file in distribution.files or () if file.suffix == ".py"
            }
    # The hash must not depend on the directory or the line endings, which differ between workers.
    sources = sorted(path.read_bytes().replace(b"\r\n", b"\n") for path in paths if path.is_file())
    return identity | {"source_sha256": hashlib.sha256(b"\0".join(sources)).hexdigest()}


def _list_source_files(package: str) -> list[Path]:
    module = sys.modules[package]
    if hasattr(module, "__path__"):
        return [path for directory in module.__path__ for path in Path(directory).rglob("*.py")]
    return [Path(getattr(module, "__file__", None) or "")]
