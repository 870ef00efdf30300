from study.analysis.success import compute_success_rate


def test_success_rate_ignores_already_fooled_photos():
    assert compute_success_rate([(True, False), (False, False), (True, True)]) == 0.5


def test_success_rate_is_none_without_attempts():
    assert compute_success_rate([(True, True)]) is None
