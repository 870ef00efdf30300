"""Fill 41 settings x 100 pairs x 3 ratings, with 30% drop-outs and 5% careless participants."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from benchmarks.common import print_rows, set_up_temporary_database


def simulate_studies() -> Iterator[dict[str, Any]]:
    from tests.factories import make_study
    from tests.simulated_participants import audit_study, fill_study

    cases = product(("one-setting", "mixed"), (0.0, 0.01))
    for index, (design, interrupted_fraction) in enumerate(cases):
        options = {"slug": f"study-{index}", "design": design, "test_drives": 5, "catch_trials": 3}
        study = make_study(108, 41, **options)
        fill_study(study, interrupted_fraction)
        yield {"design": design, "interrupted": interrupted_fraction, **audit_study(study)}


if __name__ == "__main__":
    set_up_temporary_database()
    print_rows(simulate_studies())
