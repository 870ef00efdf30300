"""The registry of protocols: the kinds of trial that a study can run."""

from study.protocols.base import Protocol
from study.protocols.side_by_side import SideBySide

PROTOCOLS: dict[str, Protocol] = {protocol.name: protocol for protocol in [SideBySide()]}


def get_protocol(name: str = SideBySide.name) -> Protocol:
    return PROTOCOLS[name]
