from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Judgements:
    """One array element per judgement; `rater`, `setting` and `image` index the name lists."""

    rater_names: list[str]
    setting_names: list[str]
    image_names: list[str]
    rater: Indices
    setting: Indices
    image: Indices
    # 1 where the adversarial image was chosen as the real one.
    choice: Floats

    @classmethod
    def from_columns(
        cls,
        raters: Sequence[str],
        settings: Sequence[str],
        images: Sequence[str],
        choices: Sequence[int | None],
    ) -> "Judgements":
        rater_names, rater = _encode_column(raters)
        setting_names, setting = _encode_column(settings)
        image_names, image = _encode_column(images)
        choice = np.array(choices, dtype=np.float64)
        return cls(rater_names, setting_names, image_names, rater, setting, image, choice)

    def __len__(self) -> int:
        return len(self.choice)

    def __getitem__(self, rows: Mask | Indices) -> "Judgements":
        return replace(
            self,
            rater=self.rater[rows],
            setting=self.setting[rows],
            image=self.image[rows],
            choice=self.choice[rows],
        )

    @property
    def cell_ids(self) -> Indices:
        """An id for each judgement's combination of rater and photo."""
        return self.rater * len(self.image_names) + self.image

    def split_by_setting(self) -> dict[str, "Judgements"]:
        """Return the judgements of each setting that has any, by the setting's name."""
        order = np.argsort(self.setting, kind="stable")
        ends = np.cumsum(np.bincount(self.setting, minlength=len(self.setting_names)))
        groups = zip(self.setting_names, np.split(order, ends)[:-1], strict=True)
        return {name: self[rows] for name, rows in groups if len(rows)}


def _encode_column(column: Sequence[str]) -> tuple[list[str], Indices]:
    names = sorted(set(column))
    index_by_name = {name: index for index, name in enumerate(names)}
    return names, np.fromiter(map(index_by_name.__getitem__, column), np.intp, len(column))
