import pytest

from study.authoring.label_accuracy import list_accuracy_warnings
from tests.factories import make_study


@pytest.mark.parametrize(("label", "warning_count"), [(None, 0), (1, 0), (500, 1)])
def test_list_accuracy_warnings_warns_once_per_classifier(label, warning_count):
    study = make_study(photo_count=4, setting_count=2, opened=False)
    study.photos.update(label=label)
    warnings = list_accuracy_warnings(study)
    assert len(warnings) == warning_count
    assert all("only 0 of 4 labelled photos" in warning for warning in warnings)
