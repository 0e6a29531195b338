"""A tiny model built on the spot, and a cache of the tests' own. No test of the default set needs a network."""

import os
from pathlib import Path

import pytest
from tiny import build_model

ROOT = Path(__file__).parents[1]
REAL_DATA = os.environ.get("ARLHAD_DATA")
os.environ |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}  # before any library reads them


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARLHAD_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ARLHAD_DATA", raising=False)
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, isolated):
    return build_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def corpus(isolated):
    from arlhad import load_corpus

    return load_corpus("planted")


@pytest.fixture
def quick(tiny, tmp_path):
    """Parameters under which a run takes a second."""
    return dict(model=str(tiny), epochs=1, learning_rate=3e-3, precision="fp32", output_dir=str(tmp_path / "runs"))
