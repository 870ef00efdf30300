"""A photo and its adversarial version appear together, and the participant chooses the real one."""

from collections import Counter
from collections.abc import Sequence

from study.protocols.base import Protocol, ProtocolOptions

MIN_EARLY_ANSWER_MS = 100


class SideBySide(Protocol):
    name = "side-by-side"
    arrangements = answers = ("left", "right")
    # A shorter honest run favours one side too often by chance.
    min_trials_for_checks = 20
    passages = {
        "instructions": (
            "## How it works\n\n"
            "You will see two versions of a photo for {seconds} seconds. One is **real**; "
            "a computer has **altered** the other.\n\n"
            "When they vanish, choose the one that looked real: click or tap its place, or press "
            "← or →. Often they look the same. Then go with your best guess.\n\n"
            "Please keep this window in view and its zoom unchanged."
        ),
        "instructions_early": (
            "## How it works\n\n"
            "You will see two versions of a photo for up to {seconds} seconds. One is **real**; "
            "a computer has **altered** the other.\n\n"
            "Choose the one that looks real as soon as you are ready: click or tap it, or press "
            "← or →. Often they look the same. Then go with your best guess.\n\n"
            "Please keep this window in view and its zoom unchanged."
        ),
        "test_drives": "First you practise, and we tell you after each pair which was real.",
    }
    phrases = {
        "question": "Which image looks real?",
        "watch": "Choose once the images vanish.",
        "left": "Left",
        "right": "Right",
        "correct": "Correct: that was the real one.",
        "wrong": "No, the other one was real.",
    }

    def arrange_images(self, arrangement: str, real: bytes, adversarial: bytes) -> Sequence[bytes]:
        return (adversarial, real) if arrangement == "left" else (real, adversarial)

    def score_answer(self, arrangement: str, answer: str) -> int:
        return int(answer == arrangement)

    def get_min_duration_ms(self, options: ProtocolOptions) -> int:
        return MIN_EARLY_ANSWER_MS if options.early_answers else options.exposure_ms

    def check_answers(self, options: ProtocolOptions, answers: Sequence[str]) -> str:
        if len(answers) < self.min_trials_for_checks:
            return ""
        max_count = max(Counter(answers).values())
        return "side bias" if 100 * max_count > options.same_side_percent * len(answers) else ""

    def summarise_answers(self, answers: Sequence[str]) -> dict[str, float]:
        return {"chose_left": answers.count("left") / len(answers)}
