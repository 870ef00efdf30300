"""The paper's three optimisers."""

import pytest
import torch

from attacks.engine.devices import to_tensor
from attacks.engine.goals import build_goal
from attacks.engine.methods.d2b.solvers import barrier
from attacks.results import ignore_progress
from tests.photos import SMALL_MODEL

pytestmark = pytest.mark.slow

CLASSIFIER_PLANE_OPTIONS = {"reference": SMALL_MODEL, "planes": "layer1.1"}


@pytest.fixture
def make_barrier_solver(make_generator, photos):
    def make_solver(**options):
        generator = make_generator("D2B10", solver="barrier", **CLASSIFIER_PLANE_OPTIONS, **options)
        real = to_tensor([photos[0].pixels], generator.device)
        goal = build_goal(photos[:1], generator.classifier.compute_logits(real), generator.spec, 0)
        return generator.attack.build_solver(real, goal, generator.calibration)

    return make_solver


def test_step_search_returns_half_of_largest_feasible_step(make_barrier_solver, monkeypatch):
    monkeypatch.setattr(barrier, "PROBE_STEPS", 6)
    solver = make_barrier_solver(steps=1)
    solver.solve(ignore_progress)
    assert solver.measure_max_use(2 * solver.step_sizes, ignore_progress) <= 1
    assert solver.measure_max_use(2 * solver.step_sizes + 2**-8, ignore_progress) > 1


@pytest.mark.parametrize("kind", ["polynomial", "linear"])
def test_overflow_restores_last_feasible_image_and_halves_step(make_barrier_solver, kind):
    solver = make_barrier_solver(barrier=kind)
    real = solver.constraints.real
    search = barrier.BarrierSearch(solver, real.new_tensor([8.0]))
    max_changes = []
    for _ in range(3):
        search.advance_step()
        max_changes.append(float((search.images - real).abs().max()))
    assert max_changes == [8, 0, 4]


@pytest.mark.parametrize("solver", ["clipping", "two-step"])
def test_baseline_solvers_violate_bound_and_record_it(make_generator, photos, solver):
    generator = make_generator("D2B5", solver=solver, steps=21, **CLASSIFIER_PLANE_OPTIONS)
    (result,) = generator.run(photos[:1])
    assert result.confidence > result.real_confidence
    assert result.bound_use > 1
    assert result.details["within_bound"] is False
    assert result.details["consistency"] < 1
    assert not any(module._forward_pre_hooks for module in generator.classifier.exact.modules())


def test_barrier_solver_runs_without_tf32(make_generator, photos, monkeypatch):
    take_step = barrier.BarrierSearch.take_step
    flags = set()

    def record_flag(search):
        flags.add(torch.backends.cudnn.allow_tf32)
        take_step(search)

    monkeypatch.setattr(barrier.BarrierSearch, "take_step", record_flag)
    options = CLASSIFIER_PLANE_OPTIONS | {"solver": "barrier", "step_size": 0.05, "steps": 3}
    list(make_generator("D2B30", **options).run(photos[:1]))
    assert flags == {False}
