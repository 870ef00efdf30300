"""CUDA graphs: a step's hundreds of kernels are launched by one call."""

import logging
import warnings
from collections.abc import Callable, Iterator
from functools import cache

import torch

logger = logging.getLogger(__name__)

# A failed capture can leave PyTorch's allocator unusable for captures, so none is retried there.
_failed_devices: set[torch.device] = set()


def repeat_in_graph(step: Callable[[], None], device: torch.device) -> Iterator[None]:
    """Run `step` once per iteration. It must take no argument and update its tensors in place.

    The first call compiles kernels and selects cuDNN's algorithms. The second shows whether `step`
    waits for the GPU, as some classifiers do; it then cannot be captured, and runs eagerly.
    """
    step()
    yield
    is_capturable = not _detect_synchronisation(step) and device not in _failed_devices
    yield
    if is_capturable:
        step = _try_capture(step, device)
    while True:
        step()
        yield


def _try_capture(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Return the graph's replay, or else `step`. A capture executes nothing, even if it fails."""
    try:
        return _capture_step(step, device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # From PyTorch, Triton or the classifier's own code.
        _failed_devices.add(device)
        logger.warning(
            "A CUDA graph could not be captured on %s (%s: %.200s), so steps run eagerly.",
            device,
            type(error).__name__,
            error,
        )
        return step


def _capture_step(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    stream = _get_stream(device)
    # The outer context restores the current device and stream if ending the capture raises.
    with (
        torch.cuda.stream(stream),
        torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
    ):
        step()
    return graph.replay


def _detect_synchronisation(step: Callable[[], None]) -> bool:
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)
    return any("called a synchronizing" in str(warning.message) for warning in caught or ())


@cache
def _get_stream(device: torch.device) -> torch.cuda.Stream:
    """Reuse one stream per device, because cuBLAS keeps a workspace for every stream."""
    return torch.cuda.Stream(device)
