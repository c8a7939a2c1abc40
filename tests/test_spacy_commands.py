"""The pipeline under spaCy's own commands, and under `garner train`."""

import pytest
import spacy
import srsly
from spacy.cli import app
from spacy.util import load_config
from spacy_garner.domain import Domain
from spacy_garner.errors import GarnerError
from spacy_garner.stages import train as train_stage
from spacy_garner.stages.configure import write_config
from spacy_garner.stages.corpus import build_corpus
from spacy_garner.stages.evaluate import evaluate
from spacy_garner.stages.package import package
from typer.testing import CliRunner

from . import toys


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def config(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    domain = Domain(toys.save_domain(folder, folder))
    build_corpus(domain, folder, folder, {})
    write_config(domain, folder, folder / "config.cfg", encoder=bert)
    return folder / "config.cfg"


@pytest.fixture(scope="module")
def model(config):
    log = run("train", config, "--output", config.parent, "--training.accumulate_gradient", 2)
    assert "Training on CPU" in log
    return config.parent / "model-best"


def test_spacy_train_and_evaluate(model, tmp_path):
    run("evaluate", model, model.parent / "test.spacy", "--output", tmp_path / "scores.json")
    assert srsly.read_json(tmp_path / "scores.json")["ents_f"] > 0.95


def test_a_trained_pipeline_can_go_on_in_a_users_own_loop(model):
    nlp = spacy.load(model)
    assert nlp.resume_training().learn_rate == 0.02
    assert nlp.update(toys.examples(nlp, 4))["crf_ner"] > 0


def test_spacy_debug(config):
    assert "Config is valid" in run("debug", "config", config)
    assert "Pipeline can be initialized with data" in run("debug", "data", config)
    assert "model looks good" in run("debug", "model", config, "crf_ner")


# spaCy leaves the files that it writes open.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_spacy_package(model, tmp_path):
    run("package", model, tmp_path, "--build", "none", "--name", "toy")
    meta = srsly.read_json(tmp_path / "zh_toy-0.0.0" / "meta.json")
    assert meta["labels"]["crf_ner"] == ["CROP", "PEST"]
    assert any(name.startswith("spacy-transformers") for name in meta["requirements"])


@pytest.mark.parametrize("frozen", [[], ["transformer"], ["transformer", "crf_ner"]])
def test_sourcing_and_freezing(config, model, tmp_path, frozen):
    sourced = load_config(config)
    sourced["components"] = {name: {"source": str(model)} for name in ("transformer", "crf_ner")}
    sourced["training"].update(frozen_components=frozen, max_steps=4, eval_frequency=4)
    sourced["training"]["before_update"]["target"] = "contextual"
    if frozen == ["transformer"]:
        sourced["training"]["annotating_components"] = frozen
    elif frozen:
        sourced["training"]["before_update"] = None
    sourced.to_disk(tmp_path / "config.cfg")
    run("train", tmp_path / "config.cfg", "--output", tmp_path)
    before, after = spacy.load(model), spacy.load(tmp_path / "model-last")
    unchanged = [
        name
        for name, pipe in before.pipeline
        if pipe.model.to_bytes() == after.get_pipe(name).model.to_bytes()
    ]
    assert unchanged == frozen
    assert toys.held_out_f1(after) > 0.9


def test_garner_train_never_destroys_an_earlier_result(config, tmp_path, monkeypatch, capsys):
    def train(seed):
        overrides = {"system.seed": seed, "training.max_steps": 2}
        train_stage.train(config, tmp_path, gpu_id="-1", overrides=overrides)

    def weights(pattern):
        return [path.read_bytes() for path in tmp_path.glob(f"{pattern}/crf_ner/model")]

    train(1)
    first = weights("model-best")
    train(1)
    assert "Skipped" in capsys.readouterr().out
    train(2)
    second = weights("model-best")
    assert weights("earlier/*/model-best") == first != second

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(spacy.language.Language, "evaluate", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(3)
    assert weights("model-best") == second
    assert len(weights("unfinished/*/model-last")) == 1


def test_a_package_gets_neither_the_scores_nor_the_credit_of_another_run(config, model, tmp_path):
    data, best, scores = config.parent, tmp_path / "model-best", tmp_path / "scores.json"
    domain = Domain(data / "zh_toy.cfg")
    train_stage.train(config, tmp_path, gpu_id="-1", overrides={"training.max_steps": 3})
    assert load_config(best / "config.cfg")["training"]["eval_frequency"] == 3
    evaluate(str(model), data / "test.spacy", scores, gpu_id="-1")
    with pytest.raises(GarnerError, match="scores of another pipeline"):
        package(domain, best, tmp_path, train=data / "train.spacy", scores=scores)
    evaluate(str(best), data / "test.spacy", scores, gpu_id="-1")
    with pytest.raises(GarnerError, match="trained on other data"):
        package(domain, best, tmp_path, train=data / "dev.spacy", scores=scores)
