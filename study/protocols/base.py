import typing
from abc import ABC, abstractmethod
from collections.abc import Sequence


class ProtocolOptions(typing.Protocol):
    """The options of a study that protocols read."""

    exposure_ms: int
    early_answers: bool
    same_side_percent: int


class Protocol(ABC):
    """A kind of trial. Its browser half is static/study/trials/protocols/<name>.js."""

    name: str
    # The values of `Trial.adversarial_side`. Assignment balances the two for each pair.
    arrangements: tuple[str, str]
    # The values of `Trial.chosen_side`. Each is also the key of its button's text.
    answers: tuple[str, ...]
    # `check_answers` passes any run with fewer answers.
    min_trials_for_checks: int
    # Default texts by key: blocks of Markdown, and single lines.
    passages: dict[str, str]
    phrases: dict[str, str]

    @abstractmethod
    def arrange_images(self, arrangement: str, real: bytes, adversarial: bytes) -> Sequence[bytes]:
        """Return the trial's PNGs in the order in which the page receives them."""

    @abstractmethod
    def score_answer(self, arrangement: str, answer: str) -> int:
        """Return 1 if the adversarial image passed as real, otherwise 0."""

    @abstractmethod
    def get_min_duration_ms(self, options: ProtocolOptions) -> int:
        """Return the shortest time in which a participant can answer one trial."""

    @abstractmethod
    def check_answers(self, options: ProtocolOptions, answers: Sequence[str]) -> str:
        """Return the name of the quality check that a run's main `answers` fail, or ""."""

    @abstractmethod
    def summarise_answers(self, answers: Sequence[str]) -> dict[str, float]:
        """Return the response bias of `answers`, by its key in the report."""

    def select_answer(self, arrangement: str, score: int) -> str:
        """Return the answer for which `score_answer` gives `score`."""
        return {self.score_answer(arrangement, answer): answer for answer in self.answers}[score]

    def build_page_config(self, options: ProtocolOptions) -> dict[str, object]:
        return {"exposureMs": options.exposure_ms, "earlyAnswers": options.early_answers}
