import pytest
import timm
import torch

from attacks.engine.devices import configure_malloc
from attacks.engine.generator import Generator
from attacks.specs import parse_setting
from tests.photos import SMALL_MODEL, make_photo


@pytest.fixture(scope="session")
def photos():
    return [make_photo(index) for index in range(2)]


@pytest.fixture(scope="session", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Run the test on each kind of device that is present. `make_generator` depends on this."""
    return request.param


@pytest.fixture(scope="session")
def timm_model():
    """Return `SMALL_MODEL` as timm loads it, without whichreal's code."""
    return timm.create_model(SMALL_MODEL, pretrained=True).eval().requires_grad_(False)


@pytest.fixture(scope="session")
def make_generator(photos, device, tmp_path_factory):
    configure_malloc(torch.device(device))
    cache_directory = tmp_path_factory.mktemp("cache")

    def make(name, sample=photos, seed=0, **options):
        spec = parse_setting(name, **{"model": SMALL_MODEL} | options)
        return Generator(spec, sample, device=device, seed=seed, cache_directory=cache_directory)

    return make
