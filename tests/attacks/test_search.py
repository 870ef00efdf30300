"""The shared loop, on every device: on CUDA its steps are replayed from a graph."""

from functools import partial
from itertools import islice
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from attacks.engine import search as search_module
from attacks.engine.adam import Adam
from attacks.engine.cuda import graphs
from attacks.engine.search import BestCandidateSearch, Search, run_search
from attacks.results import ignore_progress
from tests.photos import SMALL_MODEL

# On CUDA these read a value, or copy one from the CPU.
UNCAPTURABLE_OPERATORS = {"aten::_local_scalar_dense", "aten::nonzero", "aten::lift_fresh"}


class PeakSearch(BestCandidateSearch):
    """Each candidate is its step index. The score falls after `peak_steps`, and later jumps."""

    def __init__(self, peak_steps):
        super().__init__(torch.zeros_like(peak_steps).view(-1, 1, 1, 1), max_stalled_steps=2)
        self.peak_steps = peak_steps
        self.batch_sizes = set()
        self.record_batch_size = self.batch_sizes.add

    def take_step(self):
        self.record_batch_size(len(self.result))
        distance = self.step_index - self.peak_steps
        score = torch.where(distance > 3, 100, -distance.abs())
        self.record_candidate(self.step_index.expand_as(self.result), score)


def test_finished_images_keep_result_and_leave_batch(device):
    peak_steps = [1, 35, 2, 3, 14, 4, 12, 5, 13, 11]
    search = PeakSearch(torch.tensor(peak_steps, device=device).float())
    fractions = []
    results = run_search(search, 100, lambda _, fraction: fractions.append(fraction))
    assert results.flatten().tolist() == peak_steps
    assert search.batch_sizes == ({10, 8, 4} if device == "cuda" else set(range(1, 11)))
    assert fractions[-1] <= 0.4


def test_synchronising_step_runs_eagerly(device):
    class ReadingSearch(PeakSearch):
        def take_step(self):
            indices.append(int(self.step_index))
            super().take_step()

    indices = []
    run_search(ReadingSearch(torch.tensor([50.0], device=device)), 6, ignore_progress)
    assert indices == list(range(6))


class OperatorRecorder(TorchDispatchMode):
    """A CUDA graph for the CPU: it replays the operators on the same tensors, without Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.name() not in UNCAPTURABLE_OPERATORS
        output = operator(*args, **kwargs or {})
        if not operator.is_view:
            self.calls.append((partial(operator, *args, **kwargs or {}), output))
        return output

    @torch.no_grad()
    def replay_calls(self):
        for call, outputs in self.calls:
            for output, value in zip(tree_leaves(outputs), tree_leaves(call()), strict=True):
                if output is not None and output is not value:
                    output.copy_(value)


def repeat_recorded_step(search):
    yield search.advance_step()
    with OperatorRecorder() as recorder:
        search.advance_step()
    while True:
        yield
        recorder.replay_calls()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("BIM4", "Sparse", "FS1", "SM200")),
        ("D2B10", {"reference": SMALL_MODEL, "planes": "layer1.0"}),
        ("D2B30", {"planes": "conv2_1", "solver": "barrier", "step_size": 0.5}),
    ],
)
def test_captured_step_matches_eager_step(
    make_generator, device, photos, monkeypatch, name, options
):
    generator = make_generator(name, steps=5, **options)
    advance_step = Search.advance_step
    eager_steps = []
    with monkeypatch.context() as patch:
        patch.setattr(search_module, "repeat_in_graph", lambda *_: ())
        (expected,) = generator.run(photos[:1])

    def count_eager_step(search):
        eager_steps.append(search)
        advance_step(search)

    monkeypatch.setattr(Search, "advance_step", count_eager_step)
    if device == "cpu":
        monkeypatch.setattr(search_module, "_repeat_step", repeat_recorded_step)
    assert next(generator.run(photos[:1])).png == expected.png
    assert max(map(eager_steps.count, eager_steps)) <= 3


@pytest.mark.parametrize("error", [None, RuntimeError("operation not permitted when capturing")])
def test_repeat_in_graph_runs_one_step_per_iteration(monkeypatch, caplog, error):
    step = Mock()
    replay = Mock()
    capture = Mock(return_value=replay, side_effect=error)
    monkeypatch.setattr(graphs, "_capture_step", capture)
    monkeypatch.setattr(graphs, "_detect_synchronisation", lambda step: step() is None)
    monkeypatch.setattr(graphs, "_failed_devices", set())
    for _ in range(2):
        list(islice(graphs.repeat_in_graph(step, torch.device("cuda")), 5))
    counts = step.call_count, replay.call_count, capture.call_count
    assert counts == ((10, 0, 1) if error else (4, 6, 2))
    assert ("run eagerly" in caplog.text) == bool(error)


def test_adam_matches_pytorch(device):
    actual = torch.zeros(2, 3, 4, 4, device=device)
    expected = actual.clone()
    adam = Adam(actual)
    reference = torch.optim.Adam([expected], 0.1, maximize=True)
    for gradient in torch.randn(5, *actual.shape, generator=torch.Generator().manual_seed(0)):
        expected.grad = gradient.to(device)
        adam.apply_gradient(actual, expected.grad, 0.1)
        reference.step()
    torch.testing.assert_close(actual, expected)
