# What `init` adds to a project's dvc.yaml and params.yaml for the ranking track.
stages:
  ranking_prepare:
    desc: Read the lists, and deal them whole to the splits
    cmd: evenhand stage ranking_prepare
    deps:
      - data/${ranking.dataset}
    params:
      - seed
      - ranking.dataset
      - ranking.split
    outs:
      - data/prepared/ranking

  ranking_train:
    desc: Train the model, and let the agent learn its weights
    cmd: evenhand stage ranking_train
    deps:
      - data/${ranking.dataset}
      - data/prepared/ranking
    params:
      - seed
      - ranking
    outs:
      - models/ranking/trained

  ranking_evaluate:
    desc: Learn the offsets, choose between them and the weights, and audit before and after
    cmd: evenhand stage ranking_evaluate
    deps:
      - data/${ranking.dataset}
      - data/prepared/ranking
      - models/ranking/trained
    params:
      - seed
      - ranking
    outs:
      - models/ranking/delivered
      - plots/ranking/results.json
      - plots/ranking/trade_off.csv
      - metrics/test/ranking.json: {cache: false}
      - metrics/runs/ranking.json: {cache: false, persist: true}
    metrics:
      - metrics/validation/ranking.json: {cache: false}

  ranking_page:
    desc: Draw the track's page
    cmd: evenhand stage ranking_page
    deps:
      - plots/ranking/results.json
      - data/${ranking.dataset}
      - data/prepared/ranking
      - models/ranking/trained
      - models/ranking/delivered
    params:
      - seed
      - ranking
    outs:
      - plots/ranking/learning.csv
      - plots/ranking/slices.csv: {persist: true}
      - plots/ranking/report.html: {persist: true}

plots:
  - Ranking trade-off:
      template: metrics/trade_off.vl.json
      x: fairness
      y: {plots/ranking/trade_off.csv: performance}
  - Ranking reward:
      x: episode
      y: {plots/ranking/learning.csv: reward}

params:
  dataset: null  # a folder in data/ with a dataset.yaml
  split: {validation: 0.2, test: 0.2}
  model:
    class: sklearn.linear_model.LogisticRegression
    params: {}
  decision:
    top_k: null  # the size of each list's shortlist, if one is made
    approval_rate: null  # or its share of the list
  use_attribute: false  # true lets the offsets go by each person's group, and not guess it from the features
  reweigh:
    repair: true  # also try one offset for each group, on top of the baseline's scores
    allow_harm: false  # true accepts a fix that takes from the group that gets least, or goes past parity
    margin: null  # standard errors of room that the agent aims for; null is 2
    max_loss: 0.1  # the most NDCG to give up; null sets no limit
    episodes: 40  # policy updates
    candidates: 24  # weightings tried in each
    refit_episodes: 4  # more, with real fits, for a model that is not linear
  audit:
    min_size: 0
    require: [exposure_ratio>=0.9]  # or exposure_per_relevance_ratio>=0.8 or, with a shortlist, impact_ratio>=0.8
