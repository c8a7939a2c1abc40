import pytest
import spacy
import torch
from spacy_garner.gpu import gpu_obstacle
from spacy_garner.registered import create_adversarial
from thinc.api import require_cpu, require_gpu

from . import toys

OBSTACLE = gpu_obstacle()
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(OBSTACLE is not None, reason=str(OBSTACLE)),
    pytest.mark.filterwarnings("default"),
]


@pytest.mark.parametrize("target", ["embeddings", "contextual"])
def test_trains_on_a_gpu_and_tags_the_same_on_a_cpu(bert, tmp_path, target):
    texts = [text for text, _ in toys.sentences(20, seed=7)]
    require_gpu()
    try:
        transformer = toys.garner_transformer(bert, precision="auto")
        nlp = toys.initialised(transformer=transformer, crf_ner=toys.CRF_NER)
        create_adversarial(target, epsilon=0.02)(nlp, {})
        assert toys.held_out_f1(toys.fit(nlp)) > 0.9
        assert {p.device.type for p in toys.torch_parameters(nlp)} == {"cuda"}
        on_gpu = [toys.spans_of(doc) for doc in nlp.pipe(texts)]
        nlp.to_disk(tmp_path)
    finally:
        require_cpu()
    nlp = spacy.load(tmp_path)
    assert {p.device for p in toys.torch_parameters(nlp)} == {torch.device("cpu")}
    assert [toys.spans_of(doc) for doc in nlp.pipe(texts)] == on_gpu
