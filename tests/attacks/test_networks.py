import hashlib

import numpy as np
import pytest
import torch
from django.core.management import CommandError, call_command
from skimage.color import rgb2lab
from skimage.metrics import peak_signal_noise_ratio

from attacks.engine import cielab
from attacks.engine.devices import to_pixels, to_tensor
from attacks.engine.networks import feature_maps, get_network_checkpoint
from attacks.engine.networks.autoencoder import Decoder, Encoder
from attacks.engine.networks.colouriser import (
    Colouriser,
    build_empty_hints,
    build_hints,
    load_colouriser,
)
from attacks.engine.networks.training import train_network
from attacks.errors import AttackError
from attacks.images import decode_png
from attacks.results import ignore_progress
from tests.photos import write_photos

CPU = torch.device("cpu")


def compute_psnr(photo, images):
    return peak_signal_noise_ratio(photo.pixels, to_pixels(images.clamp(0, 255))[0])


def test_lab_conversion_matches_scikit_image_with_finite_gradient():
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    pixels[0, :2] = [[0], [255]]
    images = to_tensor([pixels], CPU)
    lightness, colours = cielab.convert_to_lab(images)
    assert np.allclose(100 * lightness[0, 0] + 50, rgb2lab(pixels)[..., 0], atol=1e-3)
    round_trip = cielab.convert_to_rgb(lightness, colours.requires_grad_())
    assert torch.allclose(round_trip, images, atol=0.01)
    assert torch.autograd.grad(round_trip.sum(), colours)[0].isfinite().all()


def assert_rescale_gradients_match_autograd():
    features = torch.rand(2, 5, 7, 9).to(memory_format=torch.channels_last)
    scale = torch.rand(2, 5, 1, 1, requires_grad=True)
    shift = torch.rand(2, 5, 1, 1, requires_grad=True)
    actual = feature_maps.rescale_channels(features, scale, shift)
    expected = features * scale + shift
    torch.testing.assert_close(
        torch.autograd.grad(actual.square().sum(), [scale, shift]),
        torch.autograd.grad(expected.square().sum(), [scale, shift]),
    )


def test_rescale_channels_uses_batch_norm_kernel():
    assert feature_maps.has_batch_norm_kernel()
    assert_rescale_gradients_match_autograd()


def test_rescale_channels_falls_back_if_private_operator_changes(monkeypatch, caplog):
    monkeypatch.setattr(torch.ops.aten, "native_batch_norm_backward", lambda: None)
    uncached_probe = feature_maps.has_batch_norm_kernel.__wrapped__
    monkeypatch.setattr(feature_maps, "has_batch_norm_kernel", uncached_probe)
    assert_rescale_gradients_match_autograd()
    assert "Using autograd instead" in caplog.text


def test_bundled_networks_are_under_10_mb():
    paths = [get_network_checkpoint(name).path for name in ("decoder1", "decoder2", "colouriser")]
    assert sum(path.stat().st_size for path in paths) < 10e6


@pytest.mark.parametrize(("depth", "min_psnr"), [(1, 25), (2, 22)])
@torch.no_grad()
def test_bundled_decoder_reconstructs_photos(photos, depth, min_psnr):
    decoder = Decoder(depth)
    get_network_checkpoint(f"decoder{depth}").load_into(decoder, "the decoder")
    encoder = Encoder(depth, CPU)
    encoder.normalise_channels(decoder.channel_means)
    for photo in photos:
        assert compute_psnr(photo, decoder(encoder(to_tensor([photo.pixels], CPU)))) > min_psnr


@torch.no_grad()
def test_bundled_colouriser_follows_hints(photos):
    colouriser = load_colouriser(get_network_checkpoint("colouriser"))
    mask = torch.zeros(1, 1, 224, 224, dtype=torch.bool)
    mask[..., 16::32, 16::32] = True
    for photo in photos:
        lightness, colours = cielab.convert_to_lab(to_tensor([photo.pixels], CPU))
        unhinted_psnr, hinted_psnr = (
            compute_psnr(photo, cielab.convert_to_rgb(lightness, colouriser(lightness, hints)[0]))
            for hints in (build_empty_hints(lightness), build_hints(mask, colours))
        )
        assert hinted_psnr > unhinted_psnr + 2


@pytest.mark.slow
def test_feature_space_with_factor_1_returns_photo_unless_output_is_plain(make_generator, photos):
    unchanged, reconstructed = (
        next(make_generator("FS1", steps=1, factor=1, output=output).run(photos[:1]))
        for output in ("change", "plain")
    )
    assert np.array_equal(decode_png(unchanged.png), photos[0].pixels)
    assert 0.6 < reconstructed.ssim < 0.99


@pytest.mark.slow
def test_full_width_colouriser_loads_from_checkpoint(make_generator, photos, tmp_path):
    state = Colouriser(64).state_dict()
    assert sum(tensor.numel() for tensor in state.values()) == pytest.approx(34.2e6, rel=0.01)
    assert state["model10up.0.weight"].shape == (128, 128, 4, 4)
    assert state["model8.5.running_var"].shape == (256,)
    path = tmp_path / "siggraph.pth"
    torch.save(state, path)
    generator = make_generator("SM1", colouriser=str(path), output="plain")
    assert next(generator.run(photos[:1])).linf > 0
    assert "wide" not in str(generator.get_provenance()["differences_from_original"])
    default_provenance = make_generator("SM1").get_provenance()
    assert "16 channels wide" in str(default_provenance["differences_from_original"])
    with pytest.raises(AttackError, match="does not fit the decoder of FS2"):
        make_generator("FS2", decoder=str(path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "setting", "option", "metric"),
    [
        ("decoder2", "FS2", "decoder", "psnr"),
        ("colouriser", "SM1", "colouriser", "psnr_with_50_hints"),
    ],
)
def test_training_improves_network_and_attack_uses_it(
    make_generator, photos, tmp_path, name, setting, option, metric
):
    psnrs = []
    distances = []
    for step_count in (2, 30):
        path = tmp_path / f"{step_count}.safetensors"
        metadata = train_network(name, photos, photos[:1], path, step_count, CPU, ignore_progress)
        psnrs.append(metadata[metric])
        # A plain output is the network's reconstruction, so a better network is nearer the photo.
        generator = make_generator(setting, steps=1, output="plain", **{option: str(path)})
        distances.append(next(generator.run(photos[:1])).l2)
        sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        assert generator.calibration[f"{option}_sha256"] == sha256
    assert psnrs[1] > psnrs[0] + 1
    assert distances[1] < 0.9 * distances[0]


def test_train_rejects_validation_photos_from_training_set(tmp_path):
    write_photos(tmp_path / "photos", 2)
    with pytest.raises(CommandError, match="shares photos"):
        call_command("train", tmp_path / "photos", unseen=tmp_path / "photos", out=tmp_path / "out")
