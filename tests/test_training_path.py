"""The optimiser, the batcher, precision, devices and the log."""

import copy
import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from spacy_garner import gpu
from spacy_garner.errors import GarnerError
from spacy_garner.registered import create_logger, create_optimizer
from spacy_garner.training import pretrained, progress
from spacy_garner.training.batcher import sorted_batches
from spacy_garner.training.cpu import CheapDropout
from thinc import compat

from . import toys


@pytest.mark.parametrize("transformer", [toys.garner_transformer, toys.stock_transformer])
def test_encoder_head_and_crf_each_move_at_their_own_rate(bert, transformer):
    nlp = toys.initialised(transformer=transformer(bert), crf_ner=toys.CRF_NER)

    def weights():
        flat = [
            torch.nn.utils.parameters_to_vector(m.parameters()) for m in toys.torch_modules(nlp)
        ]
        crf = nlp.get_pipe("crf_ner").model.get_param("transitions")
        return [*(vector.detach().numpy() for vector in flat), crf.copy()]

    before = weights()
    optimizer = create_optimizer(10, 1e-4, 1e-3, 1e-2, warmup=0.2, weight_decay=0)
    nlp.update(toys.examples(nlp, 8), sgd=optimizer)
    if transformer is toys.stock_transformer:  # its step comes one update late
        nlp.get_pipe("transformer").finish_update(optimizer)
    # Adam's first step moves a weight by the learning rate, here halfway through the warm-up.
    moved = [np.abs(new - old).max() for new, old in zip(weights(), before, strict=True)]
    assert moved == pytest.approx([0.5e-4, 0.5e-3, 0.5e-2], rel=0.01)


def test_the_rate_warms_up_and_then_decays():
    optimizer, rates = create_optimizer(100, head_rate=1.0, warmup=0.1), []
    for _ in range(101):
        rates.append(optimizer.learn_rate)
        optimizer.step_schedules()
    assert rates[:10] == pytest.approx(np.linspace(0.1, 1, 10))
    assert (np.diff(rates[9:]) < 0).all()
    assert 0 < rates[-1] < 0.02


def test_the_fused_step_equals_clipping_and_then_plain_adamw():
    torch.manual_seed(0)
    ours = torch.nn.Linear(4, 3, bias=False)
    theirs = copy.deepcopy(ours)
    optimizer = create_optimizer(10, head_rate=0.1, warmup=0)
    reference = torch.optim.AdamW(theirs.parameters(), lr=0.1, weight_decay=0.01)
    for size in (100.0, 0.01, 5.0):
        gradient = torch.randn(3, 4) * size
        ours.weight.grad, theirs.weight.grad = gradient.clone(), gradient.clone()
        optimizer.step_module(ours, "head")
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        reference.step()
    torch.testing.assert_close(ours.weight, theirs.weight)


@given(st.lists(st.text("x", min_size=1, max_size=40), max_size=60), st.integers(1, 100))
def test_batches_hold_every_example_once_and_fit_with_their_padding(texts, size):
    batches = list(sorted_batches(texts, size=size))
    assert [
        text for batch in sorted(batches, key=lambda b: (b[0], b[-1])) for text in batch
    ] == sorted(texts)
    assert all(len(batch) == 1 or len(batch) * max(map(len, batch)) <= size for batch in batches)


def test_cheap_dropout_drops_the_stated_share_and_keeps_the_mean():
    torch.manual_seed(0)
    values = torch.ones(999, 1001, requires_grad=True)
    with CheapDropout():
        dropped = torch.nn.Dropout(0.1)(values)
        assert torch.nn.Dropout(0.1).eval()(values) is values
    dropped.sum().backward()
    for lane in range(4):
        assert (dropped.flatten()[lane::4] == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean().item() == pytest.approx(1, abs=0.003)
    assert torch.equal(values.grad, dropped)


@pytest.mark.parametrize(("has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bf16_is_used_where_the_processor_has_it(bert, monkeypatch, has_bf16, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    transformer = toys.garner_transformer(bert, precision="auto")
    nlp, seen = toys.initialised(transformer=transformer, crf_ner=toys.CRF_NER), set()
    layer = toys.torch_modules(nlp)[0].transformer.encoder.layer[0].output.dense
    layer.register_forward_hook(lambda _, inputs, output: seen.add(output.dtype))
    assert toys.held_out_f1(toys.fit(nlp)) > 0.95
    assert seen == {dtype}
    assert layer.weight.dtype == torch.float32
    assert progress.describe_setup(nlp).split(".")[0].endswith("bf16" if has_bf16 else "fp32")


@pytest.fixture
def machine_with_gpu(monkeypatch):
    for module in (gpu, progress):
        monkeypatch.setattr(module, "gpu_is_present", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    for flag in ("has_torch_cuda_gpu", "has_cupy", "has_cupy_gpu"):
        monkeypatch.setattr(compat, flag, True)
    selected = []
    monkeypatch.setattr(gpu, "require_gpu", selected.append)
    return selected


def test_auto_takes_a_usable_gpu(untrained, machine_with_gpu):
    assert [gpu.select_gpu(gpu_id) for gpu_id in ("auto", "-1", "1")] == [0, -1, 1]
    assert machine_with_gpu == [0, 1]
    assert "unused: the GPU id is -1" in progress.describe_setup(untrained)
    with pytest.raises(GarnerError, match="auto, -1 or a number"):
        gpu.select_gpu("cuda")


@pytest.mark.parametrize(
    ("owner", "name", "reason"),
    [
        (torch.version, "cuda", "no CUDA build"),
        (compat, "has_torch_cuda_gpu", "torch cannot reach"),
        (compat, "has_cupy", "CuPy is not installed"),
        (compat, "has_cupy_gpu", "CuPy cannot reach"),
    ],
)
def test_the_log_says_why_a_gpu_is_unused(
    untrained, machine_with_gpu, monkeypatch, owner, name, reason
):
    monkeypatch.setattr(owner, name, None)
    assert gpu.select_gpu("auto") == -1
    assert reason in progress.describe_setup(untrained)
    with pytest.raises(GarnerError, match=reason):
        gpu.select_gpu("0")


def test_progress_shows_the_time_remaining(untrained, monkeypatch):
    monkeypatch.setattr(progress, "monotonic", iter(range(0, 1000, 20)).__next__)
    untrained.config["training"]["max_steps"] = 10
    log = io.StringIO()
    log_step, _ = create_logger(interval=30)(untrained, log, log)
    for _ in range(5):
        log_step(None)
    assert log.getvalue().splitlines()[-2:] == [
        "Step 2 of 10, 0:02:40 remaining",
        "Step 4 of 10, 0:02:00 remaining",
    ]


def test_recomputed_activations_drop_the_same_units(untrained, monkeypatch):
    monkeypatch.setattr(pretrained, "CPU_PIECES_WITH_ACTIVATIONS", 10)
    layer, seen = toys.torch_modules(untrained)[0].transformer.embeddings.dropout, []
    layer.p = 0.5
    layer.register_forward_hook(lambda _, inputs, output: seen.append(output.detach()))
    # Annotating puts the encoder in evaluation mode between the two runs.
    untrained.update(toys.examples(untrained, 1), sgd=False, annotates=["transformer"])
    first, predicted, replayed = seen
    assert torch.equal(first, replayed)
    assert (first == 0).sum() > (predicted == 0).sum()
