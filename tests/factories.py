"""Studies whose adversarial images are noise, for tests that are not about attacks."""

import secrets
from datetime import timedelta
from functools import cache

import numpy as np
from django.db.models import F
from django.test import Client
from pydantic import TypeAdapter

from attacks.images import decode_png, encode_png
from attacks.specs import parse_setting
from study.data_collection import lifecycle
from study.models import Job, Pair, Participant, Photo, Setting, Study
from study.protocols import get_protocol
from study.storage import image_store
from study.trials import tokens
from study.trials.answers import RunState
from study.trials.enrolment import Enrolment
from study.trials.schemas import MAX_ANSWERS_PER_MESSAGE, EnrolmentRequest
from tests.photos import make_photo

VISIT = "the-first-page-load"
OTHER_SIDE = {"left": "right", "right": "left"}
# Shared, because each new client loads the middleware again.
_client = Client(headers={"host": "localhost"})
_run_state_adapter = TypeAdapter(RunState)


@cache
def _encode_photo(index, is_noisy):
    pixels = make_photo(index).pixels
    if is_noisy:
        noise = np.random.default_rng(index).integers(-10, 11, pixels.shape)
        pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
    return encode_png(pixels)


def _save_image(index, is_noisy):
    return image_store.save_png(_encode_photo(index, is_noisy))


def make_study(photo_count=8, setting_count=1, opened=True, with_pairs=True, **options):
    options = {"slug": "pilot", "title": "Pilot", "test_drives": 2, "catch_trials": 0} | options
    study = Study.objects.create(**options)
    photos = Photo.objects.bulk_create(
        Photo(study=study, name=f"photo{index:03}", image=_save_image(index, is_noisy=False))
        for index in range(photo_count)
    )
    for setting_index in range(setting_count):
        # Four families of ten strengths, in two goals.
        family, strength = divmod(setting_index, 10)
        spec = parse_setting(
            f"{('BIM', 'D2B')[family % 2]}{(strength + 1) * (1, 10)[family % 2]}",
            goal=("targeted", "untargeted")[family // 2 % 2],
            steps=200 + family // 4,
        )
        label = spec.name if setting_index < 20 else f"{spec.name} {spec.goal} {setting_index}"
        setting = Setting.objects.create(
            study=study, name=spec.name, label=label, options=spec.dump_options()
        )
        fields = {"label": 1, "target": 2, "prediction": 2, "real_prediction": 1, "seconds": 1}
        Pair.objects.bulk_create(
            Pair(
                setting=setting,
                photo=photo,
                image=_save_image(index, is_noisy=True),
                real_image=photo.image,
                confidence=20 + 30 * strength**0.5 + 10 * family,
                success=index % 10 < 6 + strength or spec.goal == "targeted",
                already_fooled=False,
                ssim=0.99 - (0.03, 0.012)[family % 2] * strength,
                l2=2000,
                linf=10,
                provenance={"simulated": True},
                **fields,
            )
            for index, photo in enumerate(photos if with_pairs else [])
        )
    if opened:
        lifecycle.open_study(study)
    return study


def run_jobs():
    """Run all queued jobs in this process. The test needs `django_db(transaction=True)`."""
    from study.worker.tasks import run_job

    for job in Job.objects.filter(state="queued").order_by("pk"):
        run_job(job.pk)
    assert not list(Job.objects.exclude(state="done").values_list("error"))


def request_enrolment(study, recruiter_id=None, consent=True, **fields):
    query = {"PROLIFIC_PID": recruiter_id} if recruiter_id else {}
    defaults = {"query": query, "key": secrets.token_hex(16), "consent": consent}
    return Enrolment(study, EnrolmentRequest(**defaults | fields)).resume_or_enrol()


def enrol_participant(study, recruiter_id=None, **fields):
    """Enrol a participant, backdate the start so that no answer is too early, and resume."""
    participant = request_enrolment(study, recruiter_id, **fields)
    Participant.objects.filter(pk=participant.pk).update(
        started_at=F("started_at") - timedelta(hours=2)
    )
    send_sync(participant, resume=True)
    return participant


def send_sync(participant, answers=(), **fields):
    """Post a message to the `sync` view, refresh `participant`, and return the run's state."""
    message = {"visit": VISIT, "answers": answers} | fields
    path = f"/s/{participant.study.slug}/sync"
    response = _client.post(path, message, "application/json", **get_auth_headers(participant))
    assert response.status_code == 200, response.content
    participant.refresh_from_db(from_queryset=Participant.objects.select_related("study"))
    return _run_state_adapter.validate_json(response.content)


def get_auth_headers(participant):
    return {"headers": {"Authorization": f"Bearer {tokens.sign_participant_token(participant)}"}}


def decode_stimulus(response):
    return [
        decode_png(half.tobytes()) for half in np.split(np.frombuffer(response.content, "B"), 2)
    ]


def choose_real(trial):
    return {"chosen_side": get_protocol().select_answer(trial.adversarial_side, 0)}


def choose_adversarial(trial):
    return {"chosen_side": get_protocol().select_answer(trial.adversarial_side, 1)}


def submit_answers(participant, choose=choose_real, trial_count=None):
    """Answer the next `trial_count` trials, or else all of them, including replacements."""
    while True:
        trials = participant.trials.filter(stored_at=None).order_by("position")
        answers = [
            {"position": trial.position, **choose(trial)}
            for trial in trials[: trial_count or MAX_ANSWERS_PER_MESSAGE]
        ]
        state = send_sync(participant, answers)
        if trial_count or state.exit:
            return state
