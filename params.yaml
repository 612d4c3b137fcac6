# docs/configuration.md lists every key. Try one without editing: dvc exp run -S tabular.dataset=adult
format: 1
seed: 0
gate: false  # true: the run fails unless every requirement passes

tabular:
  dataset: demo_loans  # a folder in data/: demo_loans (synthetic), adult, compas, or your own
  split: {validation: 0.2, test: 0.2}
  model:
    class: sklearn.linear_model.LogisticRegression
    params: {}
  decision:
    threshold: null  # 0.5, unless one of these is set
    approval_rate: null
    top_k: null
  reweigh:
    objective: bpsn_auc  # or demographic_parity, equal_opportunity, equalised_odds, ...
    spread: range  # or std, var
    fairness_weight: 0.25  # reward = performance - fairness_weight * gap
    tolerance: null  # a gap to stay under; replaces fairness_weight
    margin: 1.0
    min_size: 30
    max_loss: 0.05
    episodes: 40
    candidates: 24
    refit_episodes: 4
  frontier:
    fairness_weights: null  # eight that suit the objective
    peers: false  # true adds fairlearn's mitigators
  audit:
    min_size: 0
    require: [impact_ratio>=0.8]  # the four-fifths rule; add gaps such as fpr=0.05

recommend:
  dataset: demo_offers  # a folder in data/: demo_offers (synthetic), shopping, coupons, or your own
  split: {validation: 0.2, test: 0.2}
  serve: sample  # or argmax
  reward_model:
    kind: linear  # or boosting
    min_propensity: 0.02
  parity:
    tolerance: 0.01  # on the training rows, for every action
    penalty: null  # a fixed weight on the gaps; replaces tolerance
    min_size: 30
  ppo:
    updates: 100
    learning_rate: 0.015
    entropy: 0.02
  feedback:
    source: simulated  # or sheets: the files in data/feedback/
    updates: 60
    kl_weight: 0.15
    remove_group_term: true
    simulated:
      comparisons: 8000
      stereotype: 3.5
      acts_on: group  # or proxies
      real_difference: 0.0
  audit:
    require: [selection_rate=0.1]  # for every action
