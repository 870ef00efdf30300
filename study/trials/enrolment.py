"""Enrolling a participant in a study, or finding the run that they already have."""

import math

import numpy as np
from django.db import IntegrityError

from study.analysis.durations import estimate_minutes
from study.authoring import locking, texts
from study.models import Participant, ScreenOut, Study
from study.storage.transactions import run_in_group_commit
from study.trials import colour_check, identities, links, queries, quotas, recruiting, tokens
from study.trials.assignment import insert_trials, plan_trials
from study.trials.recruiting import Exit
from study.trials.schemas import EnrolmentRequest


@locking.cache_if_frozen
def build_study_texts(study: Study) -> dict[str, str]:
    """Return the texts, with the length of the longest run in those shown before enrolment."""
    pairs = quotas.load_main_pair_arrays(study)
    if study.design == Study.Design.ONE_SETTING:
        photo_count = max(np.unique(pairs.settings, return_counts=True)[1], default=0)
    else:
        photo_count = len(np.unique(pairs.photos))
    trial_count = min(study.pairs_per_participant, int(photo_count)) + study.catch_trial_count
    minutes = estimate_minutes(trial_count + study.test_drives, study.exposure_ms)
    return texts.build_texts(study, trial_count, math.ceil(minutes))


class Enrolment:
    def __init__(self, study: Study, request: EnrolmentRequest) -> None:
        self.study = study
        self.request = request
        self.kind = tokens.verify_access_token(study, request.study_pass)
        self.recruiter_id, self.parameters = links.read_parameters(study, request.query.items())
        if self.recruiter_id:
            self.identity = identities.hash_recruiter_id(self.recruiter_id, self.parameters)
        else:
            self.identity = identities.hash_browser_key(request.key)

    def resume_or_enrol(self) -> Participant | Exit | None:
        """Return the existing or new participant, an exit if refused, or None before consent."""
        outcome = self.find_participant() or self._check_admission()
        if outcome or not self.request.consent:
            return outcome
        consent_text = build_study_texts(self.study)["consent"]
        is_eligible = (
            not self.study.colour_check
            or self.kind == Participant.Kind.SIMULATED
            or colour_check.check_digits(self.identity, self.request.digits)
        )
        quotas.release_expired_reservations(self.study, self.kind)
        try:
            return run_in_group_commit(lambda: self._create_participant(consent_text, is_eligible))
        except IntegrityError:
            # A retry or another window has enrolled this identity meanwhile.
            if participant := self.find_participant():
                return participant
            raise

    def find_participant(self) -> Participant | None:
        return queries.find_participant(self.study, self.kind, self.identity)

    def record_screen_out(self, reason: ScreenOut.Reason) -> None:
        if self.kind == Participant.Kind.REAL and self.study.state == Study.State.OPEN:
            row = ScreenOut(study=self.study, identity=self.identity, reason=reason)
            run_in_group_commit(lambda: ScreenOut.objects.bulk_create([row], ignore_conflicts=True))

    def _check_admission(self) -> Exit | None:
        study = self.study
        if self.kind != Participant.Kind.REAL:
            return None
        if study.state != Study.State.OPEN:
            return recruiting.build_exit(study, "closed", self.recruiter_id)
        if study.recruiter != Study.Recruiter.LINK and not self.recruiter_id:
            return Exit("no_id")
        if queries.has_taken_barred_study(study, self.kind, self.identity):
            self.record_screen_out(ScreenOut.Reason.BARRED)
            return recruiting.build_exit(study, "screened_out", self.recruiter_id)
        # Reservations do not fill a study: the recruiter may have replaced their participants.
        # A study that fills while a participant reads the consent text still admits them.
        if not self.request.consent and quotas.is_full(study):
            return recruiting.build_exit(study, "full", self.recruiter_id)
        return None

    def _create_participant(self, consent_text: str, is_eligible: bool) -> Participant:
        locking.lock_study_row(self.study)
        setting_id, trials = plan_trials(self.study, self.kind) if is_eligible else (None, [])
        secret = self.request.withdrawal_secret
        participant = Participant.objects.create(
            study=self.study,
            kind=self.kind,
            identity=self.identity,
            recruiter_id=self.recruiter_id,
            recruiter_parameters=self.parameters,
            withdrawal_digest=identities.hash_text(secret) if secret else "",
            consent_text=consent_text,
            setting_id=setting_id,
            trials_planned=len(trials),
            state=Participant.State.ACTIVE if is_eligible else Participant.State.SCREENED_OUT,
            failed_check="" if is_eligible else "colour vision",
        )
        insert_trials(trials, participant)
        quotas.update_tallies(self.study, [participant.pk])
        return participant
