"""A client that sends what the trial page sends, at a participant's pace. Set up Django first."""

import random
import re
import time
from typing import NamedTuple

from study.simulation.http_client import JsonObject, ParticipantClient
from study.trials.handover import POLL_INTERVAL
from tests.installation import REPOSITORY_ROOT

ARRIVAL_SECONDS = 60
# The ranges of the time spent on the instructions, and on a fixation cross, exposure and answer.
INSTRUCTION_SECONDS = (4.0, 12.0)
TRIAL_SECONDS = (6.0, 7.0)
# The fraction of trials with a break or an answer so slow that the page polls once.
IDLE_FRACTION = 0.1
SCRIPT_PATHS = {
    f"/{path.relative_to(REPOSITORY_ROOT / 'study')}"
    for path in (REPOSITORY_ROOT / "study/static/study/trials").rglob("*.js")
}
MEASUREMENTS = {
    "exposure_ms": 5000.1,
    "longest_frame_ms": 16.8,
    "response_ms": 612.5,
    "scale": 2,
    "device_pixel_ratio": 1,
}


class Sample(NamedTuple):
    end_time: float
    latency: float
    endpoint: str


class PacedClient(ParticipantClient):
    def __init__(self, origin: str, slug: str) -> None:
        super().__init__(origin, slug)
        self.samples: list[Sample] = []

    def send_request(self, path: str, message: JsonObject | None = None) -> bytes:
        content = super().send_request(path, message)
        if path.startswith("/static/"):
            # These many fast requests would lower the percentiles.
            self.latencies.pop()
        else:
            is_resuming = message and message.get("resume")
            endpoint = "resume" if is_resuming else path.partition("/")[0] or "page"
            self.samples.append(Sample(time.monotonic(), self.latencies[-1], endpoint))
        return content

    def load_page(self) -> None:
        time.sleep(random.uniform(0, ARRIVAL_SECONDS))
        linked_paths = re.findall(r'href="(/static/[^"]+)"', self.send_request("").decode())
        for path in SCRIPT_PATHS.union(linked_paths):
            self.send_request(path)

    def choose_answers(self, trial_count: int) -> list[JsonObject]:
        return [
            {"position": position, "chosen_side": random.choice(["left", "right"]), **MEASUREMENTS}
            for position in range(trial_count)
        ]

    def wait_for_instructions(self) -> None:
        self._poll_while_idle(random.uniform(*INSTRUCTION_SECONDS))

    def view_images(self) -> None:
        if random.random() < IDLE_FRACTION:
            self._poll_while_idle(POLL_INTERVAL.total_seconds())
        time.sleep(random.uniform(*TRIAL_SECONDS))

    def _poll_while_idle(self, seconds: float) -> None:
        poll_count, remaining_seconds = divmod(seconds, POLL_INTERVAL.total_seconds())
        for _ in range(int(poll_count)):
            time.sleep(POLL_INTERVAL.total_seconds())
            self.send_sync(resume=False, shown=self.acknowledged_count, answers=[])
        time.sleep(remaining_seconds)
