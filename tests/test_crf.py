"""The CRF against brute-force enumeration and against pytorch-crf."""

import re
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from spacy_garner.runtime.crf import Lattice, constrain, negative_log_likelihood
from spacy_garner.runtime.tags import count_tags, decode_spans, encode_span, legal_transitions
from torchcrf import CRF

N_LABELS = 2
N_TAGS = count_tags(N_LABELS)
# Stated independently of legal_transitions: O, or B I* L or U of one label.
LEGAL = re.compile("(0|12*3|4|56*7|8)*")

seeds = st.integers(0, 10_000)
batches = st.lists(st.integers(0, 4), min_size=1, max_size=4).filter(any)


@cache
def legal_paths(length):
    paths = product(range(N_TAGS), repeat=length)
    return [path for path in paths if LEGAL.fullmatch("".join(map(str, path)))]


def random_crf(seed, lengths, spread=3.0):
    rng = np.random.default_rng(seed)
    transitions = rng.normal(size=(N_TAGS + 1, N_TAGS + 1))
    scores = rng.normal(size=(sum(lengths), N_TAGS)) * spread
    return scores, np.where(legal_transitions(N_LABELS), transitions, -np.inf)


def random_tags(seed, lengths):
    rng = np.random.default_rng(seed)
    return np.array([t for n in lengths if n for t in rng.choice(legal_paths(n))])


def enumerate_texts(scores, lengths, transitions):
    """For each text: its first row, and the score of every legal path."""
    for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        if length:
            yield (
                start,
                {
                    path: scores[start + np.arange(length), path].sum()
                    + transitions[(-1, *path), (*path, -1)].sum()
                    for path in legal_paths(length)
                },
            )


def log_sum(values):
    return np.logaddexp.reduce(list(values))


@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_exactly_the_well_formed_sequences_are_legal(length):
    legal = legal_transitions(N_LABELS)
    paths = product(range(N_TAGS), repeat=length)
    assert [p for p in paths if legal[(-1, *p), (*p, -1)].all()] == legal_paths(length)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), st.integers(1, 6))))
def test_spans_survive_the_tag_codec(layout):
    tags, spans = [], []
    for gap, label, length in layout:
        tags += [0] * gap
        spans.append((len(tags), len(tags) + length - 1, label))
        tags += encode_span(label, length)
    assert list(zip(*decode_spans(np.array(tags, dtype=int)), strict=True)) == spans


@given(seeds, batches, st.sampled_from([0.1, 3.0, 15.0]))
def test_partition_path_and_span_probabilities_equal_enumeration(seed, lengths, spread):
    scores, transitions = random_crf(seed, lengths, spread)
    lattice = Lattice(scores, lengths, transitions)
    texts = list(enumerate_texts(scores, lengths, transitions))
    assert lattice.log_partition() == pytest.approx(sum(log_sum(t.values()) for _, t in texts))

    path = lattice.best_path()
    assert path.tolist() == [tag for _, paths in texts for tag in max(paths, key=paths.get)]

    firsts, lasts, _ = decode_spans(path)
    expected = []
    for first, last in zip(firsts, lasts, strict=True):
        start, paths = [text for text in texts if text[0] <= first][-1]
        span = tuple(path[first : last + 1])
        having = (s for p, s in paths.items() if p[first - start : last + 1 - start] == span)
        expected.append(np.exp(log_sum(having) - log_sum(paths.values())))
    assert lattice.segment_probabilities(path, firsts, lasts) == pytest.approx(expected)


@given(seeds, batches)
def test_unknown_tags_are_summed_over(seed, lengths):
    scores, transitions = random_crf(seed, lengths)
    hidden = np.random.default_rng(seed).random(sum(lengths)) < 0.5
    tags = np.where(hidden, -1, random_tags(seed, lengths))
    expected = 0.0
    for start, paths in enumerate_texts(scores, lengths, transitions):
        fitting = (
            score
            for path, score in paths.items()
            if all(known in (-1, tag) for known, tag in zip(tags[start:], path, strict=False))
        )
        expected += log_sum(paths.values()) - log_sum(fitting)
    loss, _, _ = negative_log_likelihood(scores, lengths, transitions, tags)
    assert loss == pytest.approx(expected, abs=1e-9)


@given(seeds, batches)
def test_loss_and_gradients_equal_pytorch_crf(seed, lengths):
    scores, transitions = random_crf(seed, lengths)
    tags = random_tags(seed, lengths)
    loss, d_scores, d_transitions = negative_log_likelihood(scores, lengths, transitions, tags)

    reference = CRF(N_TAGS).double()
    finite = torch.tensor(np.maximum(transitions, -1e4))
    reference.transitions.data = finite[:-1, :-1]
    reference.start_transitions.data = finite[-1, :-1]
    reference.end_transitions.data = finite[:-1, -1]
    emissions = torch.tensor(scores, requires_grad=True)
    sizes = [length for length in lengths if length]
    padded = [
        torch.nn.utils.rnn.pad_sequence(list(flat.split(sizes)))
        for flat in (emissions, torch.tensor(tags), torch.ones(len(tags), dtype=torch.bool))
    ]
    expected = -reference(*padded)
    expected.backward()

    assert loss == pytest.approx(expected.item(), abs=1e-9)
    np.testing.assert_allclose(d_scores, emissions.grad, atol=1e-9)
    np.testing.assert_allclose(d_transitions[-1, :-1], reference.start_transitions.grad, atol=1e-9)
    np.testing.assert_allclose(d_transitions[:-1, -1], reference.end_transitions.grad, atol=1e-9)
    if max(lengths) > 1:
        np.testing.assert_allclose(d_transitions[:-1, :-1], reference.transitions.grad, atol=1e-9)


def test_scores_that_favour_an_illegal_sequence_still_give_a_legal_one():
    scores, transitions = random_crf(0, [500])
    scores[::2, 2] += 5000  # I of one label,
    scores[1::2, 7] += 5000  # then L of the other
    lattice = Lattice(scores, [500], transitions)
    assert LEGAL.fullmatch("".join(map(str, lattice.best_path())))
    assert all(np.isfinite(counts).all() for counts in lattice.expected_counts())


def test_a_long_text_in_float32_decodes_as_in_float64():
    scores, transitions = random_crf(0, [20_000])
    free = np.full(20_000, -1)
    single = Lattice(constrain(scores.astype("f") + 50, free), [20_000], transitions.astype("f"))
    assert (single.best_path() == Lattice(scores, [20_000], transitions).best_path()).all()
