"""The checks and the measurements that `Generator` applies to every attack."""

from dataclasses import replace

import numpy as np
import pytest

from attacks.errors import AttackError
from attacks.images import Photo
from attacks.metrics import METRICS, Metric
from tests.photos import write_robust_checkpoint


@pytest.fixture
def make_stub_generator(make_generator, monkeypatch):
    """Return a factory of generators whose attack is `transform(real)`."""

    def make(transform):
        generator = make_generator("BIM4")
        monkeypatch.setattr(
            generator.attack, "perturb", lambda real, *_: (transform(real), [{} for _ in real])
        )
        return generator

    return make


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda real: real + 255, "from 0 to 255"),
        (lambda real: real[..., :100], r"shape \(2, 3, 224, 224\)"),
        (lambda real: real / 255, "multiply them by 255"),
    ],
)
def test_run_rejects_invalid_attack_output(make_stub_generator, photos, transform, message):
    with pytest.raises(AttackError, match=message):
        next(make_stub_generator(transform).run(photos))


def test_run_accepts_black_output_for_black_photo(make_stub_generator, photos):
    black_photo = replace(photos[0], pixels=np.zeros_like(photos[0].pixels))
    assert next(make_stub_generator(lambda real: real / 255).run([black_photo])).linf == 0


def test_generator_rejects_float_pixels(make_generator, photos):
    with pytest.raises(AttackError, match=r"uint8 array .* but is float64"):
        make_generator("BIM4", sample=[Photo("floats", photos[0].pixels / 255)])


@pytest.mark.parametrize("classes", [{"label": 1000}, {"target": -1}])
def test_generator_rejects_class_out_of_range(make_generator, photos, classes):
    invalid_photos = [replace(photos[0], **classes)]
    with pytest.raises(AttackError, match="from 0 to 999"):
        make_generator("BIM4", sample=invalid_photos)
    with pytest.raises(AttackError, match="from 0 to 999"):
        next(make_generator("BIM4").run(invalid_photos))


def test_result_marks_photo_that_already_meets_goal(make_generator, photos):
    mislabelled_photo = replace(photos[0], label=0)
    generator = make_generator("BIM1", steps=1, goal="untargeted")
    results = generator.run([mislabelled_photo, photos[1]])
    assert [result.already_fooled for result in results] == [True, False]


def test_progress_covers_all_batches(make_generator, photos):
    generator = make_generator("BIM4", steps=1)
    generator.batch_size = 1
    fractions = []
    list(generator.run(photos, lambda _, fraction: fractions.append(fraction)))
    assert fractions == [0.25, 0.5, 0.75, 1]


def test_registered_metric_appears_in_result(make_stub_generator, photos, monkeypatch):
    def compute_mean_change(real, adversarial):
        return np.mean(adversarial.astype(int) - real)

    metric = Metric("mean_change", "Mean change", "In grey levels.", ".1f", compute_mean_change)
    monkeypatch.setitem(METRICS, metric.name, metric)
    grey_photo = replace(photos[0], pixels=np.full_like(photos[0].pixels, 100))
    (result,) = make_stub_generator(lambda real: real + 3).run([grey_photo])
    assert result.extra_metrics["mean_change"] == 3
    assert list(result.metrics) == list(METRICS)
    assert result.to_row().items() >= {"linf": 3, "mean_change": 3}.items()


def test_run_uses_calibration_argument(make_generator, photos, monkeypatch):
    def add_offset(real, goal, calibration, progress):
        return (real + calibration.get("offset", 0)).clamp(max=255), [{} for _ in real]

    generator = make_generator("BIM4")
    monkeypatch.setattr(generator.attack, "perturb", add_offset)
    assert next(generator.run(photos, calibration={"offset": 7})).linf == 7
    assert generator.get_provenance({"offset": 7})["calibration"] == {"offset": 7}
    assert next(generator.run(photos)).linf == 0
    assert generator.get_provenance()["calibration"] == {}


@pytest.mark.slow
def test_run_rejects_calibration_of_another_checkpoint(make_generator, photos, tmp_path):
    path = tmp_path / "robust.pt"
    first_generator = make_generator("BIM4", checkpoint=write_robust_checkpoint(path))
    assert len(first_generator.get_provenance()["classifier_sha256"]) == 64
    second_generator = make_generator("BIM4", checkpoint=write_robust_checkpoint(path, epoch=91))
    with pytest.raises(AttackError, match="classifier's checkpoint has changed"):
        next(second_generator.run(photos, calibration=first_generator.calibration))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Sparse", "SM50"])
def test_seed_determines_random_attack(make_generator, photos, name):
    targeted_photos = [replace(photos[0], target=7)]
    first, repeated, reseeded = (
        next(make_generator(name, steps=1, seed=seed).run(targeted_photos)).png
        for seed in (0, 0, 1)
    )
    assert first == repeated != reseeded


@pytest.mark.slow
def test_measure_planes_records_quantile_distances(make_generator, photos):
    weak, strong = (
        next(make_generator(name, steps=4, measure_planes=True).run(photos[:1])).details
        for name in ("BIM1", "BIM8")
    )
    assert list(weak) == ["quantile_conv1_2", "quantile_conv2_2", "quantile_conv3_3"]
    assert all(0 < weak[key] < strong[key] <= 1 for key in weak)
