import os

os.environ["HF_HUB_OFFLINE"] = "1"
# The networks are too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from . import toys

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return toys.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def camembert(tmp_path_factory):
    return toys.save_camembert(tmp_path_factory.mktemp("camembert"))


@pytest.fixture
def untrained(bert):
    return toys.initialised(transformer=toys.garner_transformer(bert), crf_ner=toys.CRF_NER)


@pytest.fixture(scope="session")
def trained(bert):
    """Shared: tests that change a pipeline load their own from `saved`."""
    transformer = toys.garner_transformer(bert, window=16, overlap=6)
    return toys.fit(toys.initialised(transformer=transformer, crf_ner=toys.CRF_NER))


@pytest.fixture(scope="session")
def saved(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("pipeline")
    trained.to_disk(path)
    return path
