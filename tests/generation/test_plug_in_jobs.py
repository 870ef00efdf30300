"""A worker never mixes two versions of a plug-in under one setting."""

import importlib
import sys

import pytest

from attacks.specs import get_attack_families
from study.generation.pairs import get_generation_status, queue_missing_pairs
from study.models import Job, Pair
from study.storage import image_store
from study.worker import handlers
from study.worker.tasks import run_job
from tests.factories import make_study
from tests.photos import SMALL_MODEL, make_photo

SOURCE = """
from attacks.engine.loop import Attack
from attacks.specs import Spec

class Darken(Spec):
    family = "Darken"
    example = "Darken1"
    implementation = "darken.DarkenAttack"

class DarkenAttack(Attack):
    def perturb(self, real, goal, calibration, progress):
        return (real - {change}).clamp(min=0), [dict() for _ in real]
"""


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_edited_plug_in_cannot_continue_a_setting(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    study = make_study(photo_count=1, opened=False, with_pairs=False)
    study.settings.update(name="Darken1", options={"model": SMALL_MODEL})

    def generate_in_new_worker(change):
        (tmp_path / "darken.py").write_text(SOURCE.format(change=change))
        monkeypatch.delitem(sys.modules, "darken", raising=False)
        spec_class = importlib.import_module("darken").Darken
        monkeypatch.setitem(get_attack_families(), "Darken", spec_class)
        handlers._engine_cache.clear()
        queue_missing_pairs(study)
        run_job(Job.objects.get(state="queued").pk)
        return get_generation_status(study)[0].error

    assert generate_in_new_worker(change=2) == ""
    study.photos.create(name="later", image=image_store.save_pixels(make_photo(5).pixels))
    assert "cannot mix two versions" in generate_in_new_worker(change=30)
    assert generate_in_new_worker(change=2) == ""
    assert list(Pair.objects.values_list("linf", flat=True)) == [2, 2]
