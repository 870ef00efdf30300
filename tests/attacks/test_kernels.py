"""The Triton kernels against plain PyTorch: on a GPU, or else in Triton's interpreter."""

import importlib

import pytest
import timm
import torch
import torchvision

from attacks.engine import cuda
from attacks.engine.devices import to_tensor
from attacks.engine.methods.d2b.constraints import BatchConstraints
from attacks.engine.methods.d2b.solvers import penalty
from attacks.engine.planes.bounds import QuantileBound
from attacks.engine.planes.references import forward_modes, load_reference
from attacks.engine.planes.statistics import Distribution
from tests.photos import SMALL_MODEL

pytestmark = pytest.mark.slow

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The interpreter has no bfloat16 arithmetic.
DTYPE = torch.bfloat16 if DEVICE.type == "cuda" else torch.float32
TOLERANCE = 1e-2 if torch.bfloat16 == DTYPE else 1e-5


@pytest.fixture(scope="module")
def operators():
    language = pytest.importorskip("triton.language")
    with pytest.MonkeyPatch.context() as patch:
        if DEVICE.type == "cpu":
            patch.setenv("TRITON_INTERPRET", "1")
            # PyTorch may have imported Triton's own kernels before the variable was set.
            importlib.reload(language.standard)
            importlib.reload(language)
        yield importlib.import_module("attacks.engine.cuda.operators")


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def draw_tensor(*shape):
    return torch.randn(shape).to(DEVICE, DTYPE, memory_format=torch.channels_last)


def compute_output_and_gradient(function, source):
    source = source.detach().requires_grad_()
    output = function(source)
    upstream = torch.arange(output.numel(), device=DEVICE).remainder(7).view(output.shape) - 3
    return output.detach(), torch.autograd.grad(output, source, upstream.to(output))[0]


def assert_close(actual, expected, tolerance=TOLERANCE):
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert actual_tensor.shape == expected_tensor.shape
        error = (actual_tensor.float() - expected_tensor).norm()
        assert error <= tolerance * expected_tensor.norm()


@pytest.fixture
def self_check(operators):
    return importlib.import_module("attacks.engine.cuda.self_check")


def test_fused_operators_match_pytorch(self_check, monkeypatch):
    monkeypatch.setattr(self_check, "TOLERANCE", TOLERANCE)
    self_check.check_operators(DEVICE, DTYPE)


@pytest.mark.parametrize(
    "build_model",
    [
        lambda: timm.models.ResNet(timm.models.resnet.BasicBlock, (1, 1, 1, 1)),
        lambda: torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [2, 1, 1, 1]),
        lambda: timm.models.ResNet(
            timm.models.resnet.Bottleneck, (1, 1, 1, 1), cardinality=8, base_width=4
        ),
        lambda: timm.models.ResNet(timm.models.resnet.BasicBlock, (1, 1, 1, 1), output_stride=16),
    ],
    ids=["basic", "bottleneck", "grouped", "dilated"],
)
def test_fused_resnet_matches_model(operators, build_model):
    from attacks.engine.cuda.resnet import FusedResNet

    model = build_model().eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1)
            layer.bias.normal_(0, 0.1)
    model.to(DEVICE)
    images = draw_tensor(1, 3, 32, 24)
    actual = compute_output_and_gradient(FusedResNet(model, DTYPE), images)
    expected = compute_output_and_gradient(model, images.float())
    assert_close(actual[:1], expected[:1], 3 * TOLERANCE)
    # Rounding switches some ReLUs, which changes the gradient more than the output.
    assert_close(actual[1:], expected[1:], 30 * TOLERANCE)


@pytest.mark.parametrize(
    ("model", "planes"), [("vgg16.tv_in1k", ("conv2_1",)), (SMALL_MODEL, ("layer1.0", "layer2.0"))]
)
def test_fused_penalty_matches_unfused_penalty(operators, photos, monkeypatch, model, planes):
    real = to_tensor([photo.pixels[:16, :16] for photo in photos], DEVICE)
    reference = load_reference(model, DEVICE, planes)
    bound = QuantileBound(Distribution(*real.new_tensor([0, 2, 1])))
    constraints = BatchConstraints(reference, [bound] * len(planes), [0.02] * len(planes), real)
    arguments = real + 8 * torch.randn_like(real), real.new_ones(2, len(planes)), 0.7, 10.0

    def compute_gradient(selected_operators):
        for module in (forward_modes, penalty):
            monkeypatch.setattr(module, "load_operators", lambda _: selected_operators)
        return penalty.Penalty(constraints).compute_gradient(*arguments)

    tolerance = 1e-4 if reference.dtype == torch.float32 else 0.15
    assert_close(compute_gradient(operators), compute_gradient(None), tolerance)


@pytest.fixture
def load_on_mock_gpu(self_check, monkeypatch):
    """Return `load_operators` for a GPU, with its check run on DEVICE with small tensors."""
    check_operators = self_check.check_operators
    monkeypatch.setattr(cuda, "select_compute_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(self_check, "SHAPE", (2, 64, 2, 2))
    monkeypatch.setattr(self_check, "check_operators", lambda *_: check_operators(DEVICE, DTYPE))
    monkeypatch.setitem(self_check.operators.PLANE_TILE, "ROWS", 2)
    return lambda: cuda.load_operators.__wrapped__(torch.device("cuda"))


def test_load_operators_selects_correct_kernels(operators, load_on_mock_gpu):
    assert load_on_mock_gpu() is operators


@pytest.mark.parametrize("fault", ["no compiler", "wrong values"])
@pytest.mark.parametrize(
    ("kernel_name", "output_index"),
    [
        ("compute_relu_change", 3),
        ("mask_gradient", 2),
        ("apply_max_pool", 2),
        ("compute_max_pool_gradient", 2),
        ("compute_plane_gradient", 5),
        ("add_bias_relu", 0),
        ("convolve_pointwise", 5),
    ],
)
def test_load_operators_rejects_faulty_kernel(
    operators, load_on_mock_gpu, monkeypatch, caplog, kernel_name, output_index, fault
):
    launch = operators._launch_kernel

    def launch_with_fault(kernel, grid, *arguments, **options):
        launch(kernel, grid, *arguments, **options)
        if kernel is getattr(operators.kernels, kernel_name):
            if fault == "no compiler":
                raise RuntimeError("fatal error: Python.h: No such file")
            arguments[output_index].mul_(1.1)

    monkeypatch.setattr(operators, "_launch_kernel", launch_with_fault)
    assert load_on_mock_gpu() is None
    assert ("Python.h: No such" if fault == "no compiler" else "relative error") in caplog.text
