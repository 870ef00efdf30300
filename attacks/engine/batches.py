"""Objects that hold one row per image, and per-image work on the CPU's cores."""

import copy
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class Batched:
    """The first dimension of each tensor attribute indexes the images of one batch.

    That includes tensors in lists, tuples and other `Batched` objects, but not scalar tensors.
    """

    # Names of the tensor attributes that have no batch dimension.
    shared_attributes: ClassVar[tuple[str, ...]] = ()

    def select_rows(self, rows: Tensor) -> Self:
        """Return a copy that holds only the images at the indices `rows`."""
        subset = copy.copy(self)
        for name, value in vars(self).items():
            if name not in self.shared_attributes:
                vars(subset)[name] = _select_rows(value, rows)
        return subset


def _select_rows(value: Any, rows: Tensor) -> Any:
    if isinstance(value, Batched):
        return value.select_rows(rows)
    if isinstance(value, list | tuple):
        return type(value)(_select_rows(item, rows) for item in value)
    return value[rows] if isinstance(value, Tensor) and value.ndim else value


def map_in_threads(function: Callable[..., T], *iterables: Iterable[Any]) -> list[T]:
    """Map in order. `function` must release the GIL, as PNG encoding and SSIM do."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(function, *iterables))
