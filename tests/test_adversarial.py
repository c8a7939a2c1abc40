from math import sqrt

import numpy as np
import pytest
import torch
from spacy.language import Language
from spacy_garner.errors import GarnerError
from spacy_garner.registered import create_adversarial
from spacy_garner.training import pretrained

from . import toys

TARGETS = ["embeddings", "contextual"]


def attack(nlp, target, **settings):
    create_adversarial(target, **settings)(nlp, {"step": 0, "epoch": 0})
    return nlp


def take_gradients(nlp):
    gradients = torch.cat([p.grad.flatten() for p in toys.torch_parameters(nlp)])
    for module in toys.torch_modules(nlp):
        module.zero_grad()
    return gradients


@pytest.fixture
def windowed(bert):
    transformer = toys.garner_transformer(bert, window=12, overlap=4)
    return toys.initialised(transformer=transformer, crf_ner=toys.CRF_NER)


def test_each_examples_word_embeddings_move_by_epsilon(windowed):
    batch, seen = toys.examples(windowed, 6), []
    spans = windowed.get_pipe("transformer").predict([eg.predicted for eg in batch]).spans
    rows = [len(windows) for windows in spans]
    assert max(rows) > 1
    # What enters this layer is the word embeddings plus fixed position embeddings.
    layer = toys.torch_modules(windowed)[0].transformer.embeddings.LayerNorm
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    attack(windowed, "embeddings", epsilon=0.3).update(batch, sgd=False)
    clean, perturbed = seen
    norms = [shift.norm().item() for shift in (perturbed - clean).split(rows)]
    assert norms == pytest.approx([0.3] * 6, rel=1e-4)


def test_each_examples_contextual_embeddings_move_by_gamma_root_d(windowed):
    batch, seen = toys.examples(windowed, 6), []
    head = toys.torch_modules(windowed)[1]
    head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    attack(windowed, "contextual", gamma=0.2).update(batch, sgd=False)
    clean, perturbed = seen
    norms = [shift.norm().item() for shift in (perturbed - clean).split([len(eg) for eg in batch])]
    assert norms == pytest.approx([0.2 * sqrt(32)] * 6, rel=1e-4)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("recogniser", [toys.CRF_NER, toys.SPACY_NER], ids=["crf_ner", "ner"])
@pytest.mark.parametrize("transformer", [toys.garner_transformer, toys.stock_transformer])
def test_learns_and_raises_the_loss(bert, target, recogniser, transformer):
    nlp = toys.initialised(transformer=transformer(bert), ner=recogniser)
    assert toys.held_out_f1(toys.fit(attack(nlp, target, epsilon=0.02))) > 0.9
    # Small, because `ner` measures its loss along its own path, which a large shift would change.
    losses = attack(nlp, target, epsilon=0.002, gamma=0.002).update(
        toys.examples(nlp, 8), sgd=False
    )
    assert losses["ner_adversarial"] > losses["ner"] * 1.001


@pytest.mark.parametrize("target", TARGETS)
def test_sub_batches_add_up_to_the_whole_batch(windowed, target):
    batch = toys.examples(windowed, 6)
    windowed.update(batch, sgd=False)
    clean = take_gradients(windowed)
    attack(windowed, target, epsilon=0.1).update(batch, sgd=False)
    whole = take_gradients(windowed)
    for part in (batch[:1], batch[1:4], batch[4:]):
        windowed.update(part, sgd=False)
    torch.testing.assert_close(take_gradients(windowed), whole, rtol=1e-3, atol=1e-3)
    assert not torch.allclose(whole, 2 * clean, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("target", TARGETS)
def test_without_a_perturbation_both_passes_give_the_clean_gradient(windowed, target):
    batch = toys.examples(windowed, 4)
    windowed.update(batch, sgd=False)
    clean = take_gradients(windowed)
    for _ in range(3):  # spaCy calls the callback before every step
        attack(windowed, target, epsilon=0, gamma=0)
    windowed.update(batch, sgd=False)
    torch.testing.assert_close(take_gradients(windowed), 2 * clean)


@pytest.mark.parametrize("target", TARGETS)
def test_leaves_the_weights_and_predictions_exactly_as_they_were(windowed, target):
    def state():
        doc = windowed("田里有二化螟")
        return [pipe.model.to_bytes() for _, pipe in windowed.pipeline], doc.user_data

    batch = toys.examples(windowed, 4)
    before = state()
    attack(windowed, target).update(batch, sgd=False)
    assert state() == before


def test_steps_once_when_given_an_optimiser(windowed):
    optimizer = windowed.create_optimizer()
    attack(windowed, "embeddings").update(toys.examples(windowed, 4), sgd=optimizer)
    assert list(optimizer.nr_update.values()) == [1]


def test_works_with_frozen_word_embeddings(camembert):
    transformer = toys.garner_transformer(camembert, train_embeddings=False)
    nlp = attack(
        toys.initialised(transformer=transformer, ner=toys.CRF_NER), "embeddings", epsilon=0.02
    )
    table = toys.torch_modules(nlp)[0].transformer.get_input_embeddings().weight
    before = table.detach().clone()
    losses = nlp.update(toys.examples(nlp, 4))
    assert losses["ner_adversarial"] > losses["ner"]
    assert torch.equal(table, before)


def test_a_frozen_transformer_allows_only_the_contextual_target(windowed):
    frozen = {"exclude": ["transformer"], "annotates": ["transformer"], "sgd": False}
    batch = toys.examples(windowed, 4)
    losses = attack(windowed, "contextual").update(batch, **frozen)
    assert losses["crf_ner_adversarial"] > losses["crf_ner"]
    with pytest.raises(GarnerError, match="not frozen"):
        attack(windowed, "embeddings").update(batch, **frozen)


@pytest.mark.parametrize("target", TARGETS)
def test_examples_without_annotation_or_text_stay_finite(windowed, target):
    batch = toys.examples(windowed, 3)
    batch[0].reference.set_ents([], default="missing")
    batch[1] = type(batch[1]).from_dict(windowed.make_doc(""), {})
    losses = attack(windowed, target).update(batch, sgd=False)
    assert np.isfinite(list(losses.values())).all()
    assert take_gradients(windowed).isfinite().all()
    assert windowed.update([batch[1]], sgd=False)["crf_ner"] == 0


def test_no_hook_outlives_a_failed_update(windowed):
    before = Language.update(windowed, toys.examples(windowed, 2), sgd=False)
    batch = toys.examples(windowed, 2)
    batch[0].reference.ents = [batch[0].reference.char_span(0, 1, "WEED")]
    with pytest.raises(GarnerError):
        attack(windowed, "embeddings").update(batch, sgd=False)
    assert not toys.torch_modules(windowed)[0].transformer.get_input_embeddings()._forward_hooks
    assert Language.update(windowed, toys.examples(windowed, 2), sgd=False) == before


def test_recomputing_a_long_batch_gives_the_gradient_of_holding_it(windowed, monkeypatch):
    batch = toys.examples(windowed, 6)
    attack(windowed, "embeddings", epsilon=0.1).update(batch, sgd=False)
    held = take_gradients(windowed)
    monkeypatch.setattr(pretrained, "CPU_PIECES_WITH_ACTIVATIONS", 100)
    windowed.update(batch, sgd=False)
    torch.testing.assert_close(take_gradients(windowed), held, rtol=1e-3, atol=1e-3)
