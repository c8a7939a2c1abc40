title: "Garner: domain named-entity recognition"
description: >
  Trains, evaluates and packages a transformer + BiLSTM-CRF pipeline for one domain.
  `weasel run all . --vars.domain zh_address` builds the domain in configs/zh_address.cfg.

vars:
  domain: "fr_plant_health"
  # A URL or folder that holds the corpora as <owner>/<repo>/<commit>/<path>.
  mirror: "https://raw.githubusercontent.com"
  # auto, -1 for the CPU, or a GPU's number.
  gpu_id: "auto"
  # Empty or 0 keeps what the domain's config says.
  encoder: ""
  epochs: 0
  train: ""
  dev: ""
  test: ""

workflows:
  all: [assets, convert, train, evaluate, package, visualize]

# Each garner step skips itself when its inputs are unchanged. weasel's own check is off,
# since it remembers only the domain that was built last.
commands:
  - name: assets
    help: "Download the domain's corpus and verify its checksums"
    script:
      - garner fetch configs/${vars.domain}.cfg --mirror "${vars.mirror}"
    no_skip: true

  - name: convert
    help: "Convert the corpus to train, dev and test sets"
    script:
      - >-
        garner corpus configs/${vars.domain}.cfg --output corpus/converted/${vars.domain}
        --train "${vars.train}" --dev "${vars.dev}" --test "${vars.test}"
    deps: ["configs/${vars.domain}.cfg"]
    outputs: ["corpus/converted/${vars.domain}"]
    no_skip: true

  - name: train
    help: "Write the full spaCy config and train the pipeline"
    script:
      - >-
        garner config --domain configs/${vars.domain}.cfg --corpus corpus/converted/${vars.domain}
        --output training/${vars.domain}/config.cfg --encoder "${vars.encoder}" --epochs ${vars.epochs}
      - >-
        garner train training/${vars.domain}/config.cfg --output training/${vars.domain}
        --gpu-id ${vars.gpu_id}
    deps: ["corpus/converted/${vars.domain}"]
    outputs: ["training/${vars.domain}/model-best"]
    no_skip: true

  - name: evaluate
    help: "Score the best pipeline on the test set"
    script:
      - >-
        garner evaluate training/${vars.domain}/model-best corpus/converted/${vars.domain}/test.spacy
        --output reports/${vars.domain}/scores.json --gpu-id ${vars.gpu_id}
    deps: ["training/${vars.domain}/model-best/meta.json"]
    outputs: ["reports/${vars.domain}/scores.json"]
    no_skip: true

  - name: package
    help: "Build the wheel, with its model card, into dist/"
    script:
      - >-
        garner package training/${vars.domain}/model-best --domain configs/${vars.domain}.cfg
        --corpus corpus/converted/${vars.domain} --scores reports/${vars.domain}/scores.json
    deps: ["reports/${vars.domain}/scores.json"]
    no_skip: true

  - name: visualize
    help: "Write a displaCy page of example texts"
    script:
      - >-
        garner render training/${vars.domain}/model-best --domain configs/${vars.domain}.cfg
        --corpus corpus/converted/${vars.domain} --output reports/${vars.domain}/entities.html
    deps: ["training/${vars.domain}/model-best/meta.json"]
    outputs: ["reports/${vars.domain}/entities.html"]
    no_skip: true
