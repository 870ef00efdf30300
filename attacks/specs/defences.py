"""The registry of defences. A transfer counts as one: the defender uses another classifier."""

import math
from dataclasses import dataclass

from attacks.errors import AttackError
from attacks.specs.model_names import is_valid_model_name

TRANSFER_PREFIX = "transfer:"


@dataclass(frozen=True)
class Defence:
    name: str
    title: str
    # For a detector: its scores per image, and the fraction of real photos that it may flag.
    score_count: int = 0
    false_alarm_rate: float = 0
    # For a transfer: the defender's classifier.
    transfer_model: str = ""

    @property
    def min_photo_count(self) -> int:
        """With fewer real photos, the scored one included, no image could ever be flagged."""
        return math.ceil(self.score_count / self.false_alarm_rate) if self.score_count else 0


DEFENCES = {
    defence.name: defence
    for defence in (
        Defence("squeezing", "Feature squeezing", score_count=1, false_alarm_rate=0.05),
        Defence("jpeg", "JPEG"),
        Defence("hu", "Hu et al.", score_count=2, false_alarm_rate=0.1),
        Defence("hu-full", "Hu et al. with C2u", score_count=3, false_alarm_rate=0.1),
    )
}
PAPER_DEFENCE_NAMES = ("squeezing", "jpeg", "hu")


def parse_defence(name: str) -> Defence:
    """Return the defence for a `name` such as `jpeg` or `transfer:densenet121.tv_in1k`."""
    if name.startswith(TRANSFER_PREFIX):
        model = name.removeprefix(TRANSFER_PREFIX)
        if not is_valid_model_name(model):
            raise AttackError(
                f"'{model}' is not a valid model name. Use one such as densenet121.tv_in1k."
            )
        return Defence(name, f"Transfer to {model}", transfer_model=model)
    defence = DEFENCES.get(name.strip().lower())
    if defence is None:
        raise AttackError(f"Unknown defence '{name}'. Use {', '.join(DEFENCES)}.")
    return defence
