"""Tiny encoders, corpora and pipelines. Nothing here is downloaded."""

import hashlib
import random
import string
from pathlib import Path

import torch
from spacy.tokens import DocBin
from spacy.training import Example
from spacy.util import load_model_from_config
from thinc.api import Config, fix_random_seed
from transformers import (
    BertConfig,
    BertModel,
    BertTokenizer,
    CamembertConfig,
    CamembertModel,
    CamembertTokenizer,
)

ROOT = Path(__file__).parent.parent
NAMES = {"CROP": ["小麦", "水稻", "玉米", "茶"], "PEST": ["蚜虫", "二化螟", "蛴螬", "稻飞虱"]}
FILLERS = ["今年", "的", "很多", "田里有", "发现了", "和", "要防治", "。"]
# 螟, 蛴 and 螬 are missing, as in bert-base-chinese.
KNOWN = sorted(set("".join([*NAMES["CROP"], *NAMES["PEST"], *FILLERS])) - set("螟蛴螬"))
SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 68,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
LISTENER = {
    "@architectures": "spacy-transformers.TransformerListener.v1",
    "pooling": {"@layers": "reduce_mean.v1"},
}
CRF_NER = {
    "factory": "crf_ner",
    "model": {"@architectures": "garner.BiLSTM.v1", "hidden_width": 16, "tok2vec": LISTENER},
}
SPACY_NER = {
    "factory": "ner",
    "model": {
        "@architectures": "spacy.TransitionBasedParser.v2",
        "state_type": "ner",
        "extra_state_tokens": False,
        "hidden_width": 16,
        "maxout_pieces": 2,
        "use_upper": False,
        "tok2vec": LISTENER,
    },
}


def save_bert(path):
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *KNOWN, *letters, ",", "ß"]
    pieces += [f"##{letter}" for letter in letters]
    vocab = {piece: i for i, piece in enumerate(pieces)}
    BertTokenizer(vocab=vocab, do_lower_case=False).save_pretrained(path)
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(pieces), **SHAPE)).save_pretrained(path)
    return str(path)


def save_camembert(path):
    specials = ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>"]
    pieces = [*specials, "<mask>", "▁", *string.ascii_lowercase, "é"]
    tokenizer = CamembertTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    tokenizer.save_pretrained(path)
    torch.manual_seed(0)
    CamembertModel(CamembertConfig(vocab_size=len(tokenizer), **SHAPE)).save_pretrained(path)
    return str(path)


def sentences(count, seed=0):
    """(text, [(start, end, label)]) pairs."""
    rng = random.Random(seed)
    for _ in range(count):
        text, spans = "", []
        for _ in range(rng.randint(1, 4)):
            text += "".join(rng.choices(FILLERS, k=rng.randint(0, 3)))
            label = rng.choice(list(NAMES))
            name = rng.choice(NAMES[label])
            spans.append((len(text), len(text) + len(name), label))
            text += name
        yield text + "".join(rng.choices(FILLERS, k=rng.randint(0, 2))), spans


def examples(nlp, count, seed=0):
    return [
        Example.from_dict(nlp.make_doc(text), {"entities": spans})
        for text, spans in sentences(count, seed)
    ]


def save_examples(nlp, path, count, seed=0):
    DocBin(docs=[eg.reference for eg in examples(nlp, count, seed)]).to_disk(path)
    return path


def garner_transformer(encoder, **settings):
    model = {"@architectures": "garner.Encoder.v1", "name": encoder, "precision": "fp32"}
    return {"factory": "garner_transformer", "model": model | settings}


def stock_transformer(encoder):
    model = {"@architectures": "spacy-transformers.TransformerModel.v3", "name": encoder}
    return {"factory": "transformer", "model": model}


def pipeline_config(**components):
    tokenizer = {"@tokenizers": "garner.Tokenizer.v1", "words": False}
    nlp = {"lang": "zh", "pipeline": list(components), "tokenizer": tokenizer}
    optimizer = {
        "@optimizers": "garner.AdamW.v1",
        "steps": 80,
        "encoder_rate": 5e-3,
        "head_rate": 2e-2,
    }
    return Config({"nlp": nlp, "components": components, "training": {"optimizer": optimizer}})


def initialised(**components):
    fix_random_seed(0)
    nlp = load_model_from_config(pipeline_config(**components), auto_fill=True)
    nlp.initialize(lambda: examples(nlp, 50))
    return nlp


def fit(nlp, steps=80):
    optimizer = nlp.create_optimizer()
    for step in range(steps):
        nlp.update(examples(nlp, 8, seed=step), sgd=optimizer)
        optimizer.step_schedules()
    return nlp


def held_out_f1(nlp):
    return nlp.evaluate(examples(nlp, 40, seed=1000))["ents_f"]


def spans_of(doc):
    return [(ent.start_char, ent.end_char, ent.label_) for ent in doc.ents]


def torch_modules(nlp):
    nodes = (node for _, pipe in nlp.pipeline for node in pipe.model.walk())
    return [shim._model for node in nodes for shim in node.shims]


def torch_parameters(nlp):
    return [parameter for module in torch_modules(nlp) for parameter in module.parameters()]


def save_domain(configs, mirror):
    """zh_toy.cfg, and the column file that it downloads."""
    rows = []
    for text, spans in sentences(300):
        tags = ["O"] * len(text)
        for start, end, label in spans:
            tags[start:end] = [f"B-{label[:3]}"] + [f"I-{label[:3]}"] * (end - start - 1)
        rows += [*map(" ".join, zip(text, tags, strict=True)), ""]
    data = mirror / "owner" / "train.txt"
    data.parent.mkdir(parents=True)
    data.write_text("\n".join(rows), "utf-8")
    path = configs / "zh_toy.cfg"
    path.write_text(
        f"""[domain]
description = "A toy."
epochs = 4
labels = {{"PEST": "An animal that eats crops"}}

[domain.data]
title = "the toy corpus"
credit = "Generated by the tests."
terms = "No terms."
rename = {{"CRO": "CROP", "PES": "PEST"}}

[domain.files]

[domain.files.train]
split = "train"
download = "owner/train.txt"
sha256 = "{hashlib.sha256(data.read_bytes()).hexdigest()}"

[nlp]
lang = "zh"

[training]
batcher = {{"size": 200}}
optimizer = {{"encoder_rate": 0.005, "head_rate": 0.02}}
before_update = {{"epsilon": 0.02}}
""",
        "utf-8",
    )
    return path
