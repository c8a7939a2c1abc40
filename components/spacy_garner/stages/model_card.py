"""A package's README: its data, credit, terms, labels and scores."""

from typing import Any

from ..domain import Domain
from .corpus import SplitInfo
from .evaluate import Report


def data_source(domain: Domain, train: SplitInfo) -> dict[str, str]:
    """The training data as an entry of spaCy's `sources`."""
    data = domain.settings.data
    if train.is_domain_data:
        return {"name": data.title, "author": data.credit, "license": data.terms}
    return {
        "name": train.origin,
        "author": "Supplied by whoever built this package.",
        "license": "Those of the supplied file.",
    }


def write_model_card(
    domain: Domain, meta: dict[str, Any], *, encoder: str, train: SplitInfo, report: Report
) -> str:
    name = f"{meta['lang']}_{meta['name']}"
    source = data_source(domain, train)
    rows = []
    for label in sorted({label for labels in meta["labels"].values() for label in labels}):
        score = report.per_label.get(label)
        cells = [label, domain.settings.labels.get(label, ""), *(score.cells() if score else "---")]
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    table = "\n".join(rows)
    return f"""# {name}

{domain.settings.description}

```python
import spacy

nlp = spacy.load("{name}")
for ent in nlp(text).ents:
    print(ent.text, ent.label_, ent._.score)
```

## Training data

- Data: {source["name"]} ({train.texts} texts, {train.entities} entities)
- Credit: {source["author"]}
- Terms: {source["license"]}
- Encoder: `{encoder}`, whose own licence applies to its weights

## Labels and scores

{report.summary()}

An entity counts when its span and its label are both exact.

| Label | Meaning | Precision | Recall | F1 |
|---|---|---|---|---|
{table}
"""
