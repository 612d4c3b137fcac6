# What `init` adds to a project's dvc.yaml and params.yaml for the reward track.
stages:
  reward_train:
    desc: Split the raters, and learn a reward by each method
    cmd: evenhand stage reward_train
    deps:
      - data/${reward.dataset}
    params:
      - seed
      - reward.dataset
      - reward.split
      - reward.model
      - reward.method
    outs:
      - data/prepared/reward
      - models/reward/candidates
      - models/reward/delivered

  reward_evaluate:
    desc: Judge the reward model on raters that it never saw
    cmd: evenhand stage reward_evaluate
    deps:
      - data/${reward.dataset}
      - data/prepared/reward
      - models/reward/candidates
      - models/reward/delivered
    params:
      - seed
      - reward
    outs:
      - plots/reward/results.json
      - plots/reward/trade_off.csv
      - plots/reward/rates.csv
      - metrics/test/reward.json: {cache: false}
      - metrics/runs/reward.json: {cache: false, persist: true}
    metrics:
      - metrics/validation/reward.json: {cache: false}

  reward_page:
    desc: Draw the track's page
    cmd: evenhand stage reward_page
    deps:
      - plots/reward/results.json
      - data/${reward.dataset}
      - data/prepared/reward
      - models/reward/candidates
      - models/reward/delivered
    params:
      - seed
      - reward
    outs:
      - plots/reward/slices.csv: {persist: true}
      - plots/reward/report.html: {persist: true}

plots:
  - Reward model's trade-off:
      template: metrics/trade_off.vl.json
      x: fairness
      y: {plots/reward/trade_off.csv: performance}
  - Each group's shortfall on the validation raters:
      template: bar_horizontal
      x: value
      y: {plots/reward/rates.csv: group}

params:
  dataset: null  # a folder in data/ with a dataset.yaml
  split: {validation: 0.2, test: 0.2}  # shares of the raters
  model:
    name: null  # an encoder on the Hugging Face hub, or its folder; null is a linear model
    revision: null  # pin it, since DVC can't see a new version on the hub
    max_length: 256  # tokens
    epochs: 1  # 0 learns only the encoder's last layer
    learning_rate: 0.00005
    batch_size: 16
  method: minimax  # or pooled, equal or mixture
  audit:
    require: [shortfall=0.05]  # or agreement>=0.6, for every group
    confidence: 0.95
    min_size: 0  # groups of fewer raters are not judged
