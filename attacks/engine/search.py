"""The iteration loop that the attacks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

from attacks.engine.batches import Batched
from attacks.engine.cuda.graphs import repeat_in_graph
from attacks.engine.devices import reshape_per_image
from attacks.results import Progress

# Reading a value waits for the GPU, so finished images are counted at this interval of steps.
GPU_CHECK_INTERVAL = 10
# A smaller batch is not worth another capture.
MIN_GPU_BATCH_SIZE = 4


class Search(Batched, ABC):
    """The state of an iterative search on one batch.

    A CUDA graph replays `take_step` without running Python. So it must update tensor attributes in
    place, and derive whatever varies between steps from `step_index`.
    """

    def __init__(self, result: Tensor) -> None:
        self.result = result.clone()
        self.step_index = result.new_zeros(())
        # The `result` of a finished image must not change again.
        self.finished = result.new_zeros(len(result), dtype=torch.bool)

    @abstractmethod
    def take_step(self) -> None: ...

    def advance_step(self) -> None:
        self.take_step()
        self.step_index += 1

    def compute_geometric_decay(self, first: float, last: float, step_count: int) -> Tensor:
        """Return the current value of a schedule from `first` to `last` in `step_count` steps."""
        return first * (last / first) ** (self.step_index / step_count)


class BestCandidateSearch(Search):
    """`result` is each image's highest-scoring candidate, or its last if every score was -inf.

    An image is finished after `max_stalled_steps` consecutive candidates without a higher score.
    """

    def __init__(self, start: Tensor, max_stalled_steps: float = torch.inf) -> None:
        super().__init__(start)
        self.max_stalled_steps = max_stalled_steps
        self.best_score = start.new_full((len(start),), -torch.inf)
        self.stalled_steps = torch.zeros_like(self.best_score)

    def record_candidate(self, candidate: Tensor, score: Tensor) -> None:
        improved = ~self.finished & ((score > self.best_score) | self.best_score.isneginf())
        self.result.lerp_(candidate, reshape_per_image(improved.float()))
        self.best_score.copy_(torch.where(improved, score, self.best_score))
        self.stalled_steps.add_(1).mul_(~improved)
        self.finished |= self.stalled_steps >= self.max_stalled_steps


def run_search(search: Search, step_count: int, progress: Progress) -> Tensor:
    """Return `search.result` after at most `step_count` steps. Finished images leave the batch."""
    results = torch.empty_like(search.result)
    rows = torch.arange(len(results), device=results.device)
    check_interval = GPU_CHECK_INTERVAL if results.is_cuda else 1
    steps = _repeat_step(search)
    for step_number in range(1, step_count + 1):
        next(steps)
        progress("Attacking", step_number / step_count)
        if step_number % check_interval:
            continue
        unfinished_count = int((~search.finished).sum())
        if not unfinished_count:
            break
        batch_size = _pad_batch_size(unfinished_count) if results.is_cuda else unfinished_count
        if batch_size < len(rows):
            results[rows] = search.result
            kept = search.finished.byte().argsort(stable=True)[:batch_size]
            search = search.select_rows(kept)
            rows = rows[kept]
            steps = _repeat_step(search)
    results[rows] = search.result
    return results


def _repeat_step(search: Search) -> Iterator[None]:
    if search.result.is_cuda:
        yield from repeat_in_graph(search.advance_step, search.result.device)
    while True:
        search.advance_step()
        yield


def _pad_batch_size(image_count: int) -> int:
    """Round up to a power of 2: each size costs a capture and a cuDNN algorithm selection."""
    return max(MIN_GPU_BATCH_SIZE, 1 << (image_count - 1).bit_length())
