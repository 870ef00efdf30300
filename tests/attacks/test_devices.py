"""Choosing a device and a batch size, and the CPU's packed convolutions."""

import copy
from unittest.mock import Mock

import pytest
import torch
from torch import nn

from attacks import metrics
from attacks.engine import devices, onednn
from attacks.engine.devices import choose_device
from attacks.engine.onednn import PackedConv, pack_convolutions
from attacks.engine.ssim import compute_ssim
from attacks.errors import AttackError


@pytest.mark.slow
def test_out_of_memory_halves_batch_size(make_generator, photos, monkeypatch):
    generator = make_generator("BIM4", steps=1)
    perturb = generator.attack.perturb
    max_batch_size = 2

    def perturb_with_memory_limit(real, *arguments):
        if len(real) > max_batch_size:
            raise torch.OutOfMemoryError
        return perturb(real, *arguments)

    monkeypatch.setattr(generator.attack, "perturb", perturb_with_memory_limit)
    assert len(list(generator.run(photos * 3))) == 6
    assert generator.batch_size == 1
    max_batch_size = 0
    with pytest.raises(AttackError, match="too little free memory"):
        list(generator.run(photos))


def test_packed_convolutions_match_values_and_gradients():
    unpacked = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 8, 1), nn.Conv2d(8, 4, 3, 2)
    )
    packed = copy.deepcopy(unpacked.requires_grad_(False))
    pack_convolutions(packed)
    assert [type(layer) for layer in packed] == [PackedConv, PackedConv, nn.Conv2d]
    for batch_size in (2, 1):
        images = torch.randn(batch_size, 3, 9, 11, requires_grad=True)
        outputs = [model(images) for model in (unpacked, packed)]
        gradients = [torch.autograd.grad(output.square().sum(), images) for output in outputs]
        torch.testing.assert_close(*outputs)
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("_reorder_convolution_weight", Mock(side_effect=AttributeError("no such operator"))),
        ("_convolution_pointwise", Mock(side_effect=RuntimeError("missing argument"))),
        ("_convolution_pointwise", lambda source, *_: source + 10),
    ],
    ids=["removed", "new signature", "wrong values"],
)
def test_faulty_onednn_operator_falls_back_to_conv2d(monkeypatch, caplog, name, operator):
    monkeypatch.setattr(torch.ops.mkldnn, name, operator)
    monkeypatch.setattr(onednn, "_can_pack", onednn._can_pack.__wrapped__)
    network = nn.Sequential(nn.Conv2d(3, 8, 1))
    assert type(onednn.build_optimised_copy(network, torch.device("cpu"))[0]) is nn.Conv2d
    assert "use nn.Conv2d" in caplog.text


def test_onednn_probe_passes_without_changing_random_state():
    state = torch.get_rng_state()
    assert onednn._can_pack.__wrapped__(devices.select_compute_dtype(torch.device("cpu")))
    assert torch.equal(torch.get_rng_state(), state)


def test_choose_device_rejects_missing_device():
    with pytest.raises(AttackError, match="no device 'cuda:99'"):
        choose_device("cuda:99")


def test_unusable_gpu_is_rejected_by_name_and_skipped_by_default(monkeypatch, caplog):
    error = RuntimeError("The NVIDIA driver on your system is too old (found 12020). Please ...")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=error))
    uncached = devices._choose_default_device.__wrapped__
    monkeypatch.setattr(devices, "_choose_default_device", uncached)
    with pytest.raises(AttackError, match=r"cannot use cuda:0: .* too old \(found 12020\)"):
        choose_device("cuda:0")
    assert choose_device() == torch.device("cpu")
    assert "too old" in caplog.text
    assert "Running on the CPU" in caplog.text


@pytest.mark.parametrize(("free_megabytes", "expected"), [(0, 1), (3900, 20), (80_000, 128)])
def test_gpu_batch_size_follows_free_memory(monkeypatch, free_megabytes, expected):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_megabytes << 20, 80 << 30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 150 << 20)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 50 << 20)
    assert devices.choose_batch_size(torch.device("cuda"), 8, gpu_megabytes=200) == expected


def test_batched_ssim_matches_scikit_image(device, photos):
    real = devices.to_tensor([photo.pixels for photo in photos], torch.device(device))
    noise = torch.randn(real.shape, generator=torch.Generator().manual_seed(0)).to(real)
    images = (real + 9 * noise).clamp(0, 255).round()
    expected = list(map(metrics.ssim, devices.to_pixels(real), devices.to_pixels(images)))
    assert compute_ssim(real, images).tolist() == pytest.approx(expected, abs=1e-4)
