"""Two browsers take one run through the real views, over a network that loses and repeats."""

import itertools
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
import pytest
from django.db import transaction
from django.db.models import F
from django.test import Client
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from study.models import Participant
from study.trials.handover import HANDOVER_TIMEOUT, LOOKAHEAD
from tests import simulated_participants
from tests.factories import get_auth_headers, make_study, request_enrolment

BROWSERS = st.integers(0, 1)
NETWORKS = st.sampled_from(["up", "up", "up", "request lost", "response lost"])
TEST_DRIVE_COUNT = 1


@dataclass
class Window:
    """One page load, which follows the protocol of the page's visit.js."""

    visit: str
    shown: int = 0
    answers: list = field(default_factory=list)
    # None until it has resumed.
    position: int | None = None
    acknowledged_count: int = 0
    fetched: set = field(default_factory=set)
    is_choosing: bool = False
    is_closing: bool = False
    is_closed: bool = False


class HandoverMachine(RuleBasedStateMachine):
    def __init__(self, study):
        super().__init__()
        self.savepoint = transaction.savepoint()
        self.participant = request_enrolment(study, "ann")
        Participant.objects.update(started_at=F("started_at") - timedelta(hours=2))
        self.client = Client()
        self.counter = itertools.count(1)
        self.windows = [self.create_window(), self.create_window()]
        self.messages = []
        # By position: the visit that showed it, and the submitted and acknowledged answers.
        self.shown_in = {}
        self.submitted = {}
        self.acknowledged = {}

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    def create_window(self, shown=0):
        return Window(f"visit-{next(self.counter):016}", shown)

    def post_message(self, message):
        response = self.client.post(
            "/s/pilot/sync", message, "application/json", **get_auth_headers(self.participant)
        )
        assert response.status_code == 200
        return response.json()

    @rule(browser=BROWSERS, network=NETWORKS)
    def send_sync(self, browser, network):
        window = self.windows[browser]
        if window.is_closed:
            window = self.windows[browser] = self.create_window(window.shown)
        is_resuming = window.position is None and not window.is_closing
        message = {"visit": window.visit, "shown": window.shown, "answers": [*window.answers]}
        message |= {"resume": is_resuming, "close": window.is_closing}
        self.messages.append(message)
        if network == "request lost":
            return
        state = self.post_message(message)
        if network == "response lost":
            return
        # The page discards an answer after any response to a message that carried it.
        self.acknowledged |= {answer["position"]: answer for answer in window.answers}
        window.answers = []
        if window.is_closing:
            window.is_closed = True
        elif not state["waiting"]:
            window.is_closing = state["superseded"] or bool(state["exit"])
            window.acknowledged_count = state["done"]
            window.position = state["done"] if is_resuming else window.position
            self.prefetch_stimuli(window, state["planned"])

    def prefetch_stimuli(self, window, planned):
        for position in range(
            window.acknowledged_count, min(window.acknowledged_count + LOOKAHEAD, planned)
        ):
            if not window.is_closing and position not in window.fetched:
                response = self.client.get(
                    f"/s/pilot/trials/{position}", **get_auth_headers(self.participant)
                )
                assert response.status_code == 200
                window.fetched.add(position)

    @rule(browser=BROWSERS)
    def show_trial(self, browser):
        window = self.windows[browser]
        if window.is_closing or window.is_choosing or window.position not in window.fetched:
            return
        if window.acknowledged_count < min(window.position, TEST_DRIVE_COUNT):
            return
        assert window.position not in self.shown_in, "a trial was shown twice"
        self.shown_in[window.position] = window.visit
        window.shown = window.position + 1
        window.is_choosing = True

    @rule(browser=BROWSERS, choices=st.lists(st.sampled_from(["left", "right", ""]), min_size=1))
    def answer_trials(self, browser, choices):
        window = self.windows[browser]
        for side in choices:
            self.show_trial(browser)
            if window.is_choosing and not window.is_closing:
                answer = {"position": window.position, "response_ms": next(self.counter)}
                answer |= {"chosen_side": side} if side else {"interruption": "hidden"}
                window.answers.append(answer)
                self.submitted[window.position] = answer
                window.position += 1
                window.is_choosing = False

    @rule(browser=BROWSERS)
    def reload_page(self, browser):
        self.windows[browser].is_closing = True

    @rule(browser=BROWSERS)
    def press_key_without_a_trial(self, browser):
        """Send a choice for the next trial from a visit that has lost the run."""
        self.participant.refresh_from_db()
        visit = self.windows[browser].visit
        if visit != self.participant.visit:
            answer = {"position": self.participant.trials_done, "chosen_side": "left"}
            self.post_message({"visit": visit, "answers": [answer]})

    @rule(age=st.integers(1, 12))
    def deliver_an_old_message(self, age):
        if age <= len(self.messages):
            self.post_message(self.messages[-age])

    @rule(browser=BROWSERS)
    def wait_for_the_handover_timeout(self, browser):
        self.send_sync(browser, "up")
        Participant.objects.update(
            handover_requested_at=F("handover_requested_at") - HANDOVER_TIMEOUT
        )
        self.send_sync(browser, "up")

    @invariant()
    def check_choices(self):
        trials = list(self.participant.trials.exclude(chosen_side=""))
        actual = {trial.position: (trial.chosen_side, trial.response_ms) for trial in trials}
        expected = extract_choices(self.acknowledged)
        # A moved catch trial that was replaced on the same photo takes no late answer.
        for trial in self.participant.trials.filter(kind="catch", interruption="moved"):
            if self.participant.trials.filter(photo=trial.photo, position__gt=trial.position):
                expected.pop(trial.position, None)
        assert expected.items() <= actual.items(), "an answer was lost"
        assert actual.items() <= extract_choices(self.submitted).items(), (
            "an answer was never submitted"
        )
        assert len({trial.photo_id for trial in trials}) == len(trials), "a photo counts twice"
        assert simulated_participants.has_consistent_tallies()


def extract_choices(answers):
    return {
        position: (answer["chosen_side"], answer["response_ms"])
        for position, answer in answers.items()
        if "chosen_side" in answer
    }


@pytest.mark.slow
@pytest.mark.django_db
def test_handover_loses_no_answer_and_repeats_no_trial(monkeypatch):
    study = make_study(
        photo_count=14, test_drives=TEST_DRIVE_COUNT, catch_trials=2, pairs_per_participant=8
    )
    # Hypothesis seeds `random`. Seed numpy too, so that a failing example repeats.
    monkeypatch.setattr(
        np.random, "default_rng", lambda *_: np.random.Generator(np.random.PCG64(0))
    )
    run_state_machine_as_test(
        lambda: HandoverMachine(study), settings=settings(max_examples=30, stateful_step_count=40)
    )
