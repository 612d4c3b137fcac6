stages:
  tabular_prepare:
    desc: Read, check and split the data set
    cmd: python -m stages.tabular_prepare
    deps:
      - data/${tabular.dataset}
      - stages/tabular_prepare.py
      - evenhand/core
      - evenhand/data
      - evenhand/tabular/dataset.py
    params:
      - seed
      - tabular.dataset
      - tabular.split
    outs:
      - data/prepared/tabular

  tabular_baseline:
    desc: Fit the classifier as it is
    cmd: python -m stages.tabular_baseline
    deps:
      - data/prepared/tabular
      - stages/tabular_baseline.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/tabular
    params:
      - seed
      - tabular.model
    outs:
      - models/tabular/baseline

  tabular_reweigh:
    desc: Learn sample weights by policy gradient
    cmd: python -m stages.tabular_reweigh
    deps:
      - data/prepared/tabular
      - stages/tabular_reweigh.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/tabular
    params:
      - seed
      - tabular.model
      - tabular.reweigh
      - tabular.decision
    outs:
      - models/tabular/reweighted

  tabular_frontier:
    desc: Trace performance against the gap
    cmd: python -m stages.tabular_frontier
    deps:
      - data/prepared/tabular
      - stages/tabular_frontier.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/tabular
    params:
      - seed
      - tabular.model
      - tabular.frontier
      - tabular.decision
      - tabular.reweigh.objective
      - tabular.reweigh.spread
      - tabular.reweigh.min_size
      - tabular.reweigh.max_loss
      - tabular.reweigh.episodes
      - tabular.reweigh.candidates
    outs:
      - plots/tabular/frontier.json

  tabular_evaluate:
    desc: Audit before and after
    cmd: python -m stages.tabular_evaluate
    deps:
      - data/prepared/tabular
      - models/tabular/baseline
      - models/tabular/reweighted
      - plots/tabular/frontier.json
      - stages/tabular_evaluate.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/tabular
    params:
      - seed
      - tabular
    outs:
      - plots/tabular/results.json
      - metrics/test/tabular.json: {cache: false}
    metrics:
      - metrics/tabular.json: {cache: false}

  tabular_page:
    desc: Draw the track's figures and page
    cmd: python -m stages.tabular_page
    deps:
      - plots/tabular/results.json
      - stages/tabular_page.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/report
    outs:
      - plots/tabular/frontier.png
      - plots/tabular/learning.png
      - plots/tabular/slices.png
      - plots/tabular/learning.csv
      - plots/tabular/slices.csv
      - plots/tabular/report.html

  recommend_prepare:
    desc: Read, check and split the data set
    cmd: python -m stages.recommend_prepare
    deps:
      - data/${recommend.dataset}
      - stages/recommend_prepare.py
      - evenhand/core
      - evenhand/data
      - evenhand/recommend/dataset.py
    params:
      - seed
      - recommend.dataset
      - recommend.split
    outs:
      - data/prepared/recommend

  recommend_baseline:
    desc: Fit the supervised models behind the constant and greedy policies
    cmd: python -m stages.recommend_baseline
    deps:
      - data/prepared/recommend
      - stages/recommend_baseline.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/recommend
    params:
      - seed
      - recommend.reward_model
    outs:
      - models/recommend/baseline

  recommend_ppo:
    desc: Train PPO, with and without parity
    cmd: python -m stages.recommend_ppo
    deps:
      - data/prepared/recommend
      - models/recommend/baseline
      - stages/recommend_ppo.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/recommend
    params:
      - seed
      - recommend.ppo
      - recommend.parity
      - recommend.serve
    outs:
      - models/recommend/ppo
      - models/recommend/ppo.zip
      - models/recommend/ppo_unconstrained

  recommend_feedback:
    desc: Fine-tune on raters' preferences
    cmd: python -m stages.recommend_feedback
    deps:
      - data/prepared/recommend
      - data/feedback
      - models/recommend/baseline
      - models/recommend/ppo
      - stages/recommend_feedback.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/recommend
    params:
      - seed
      - recommend.feedback
      - recommend.parity
      - recommend.ppo.learning_rate
      - recommend.serve
    outs:
      - models/recommend/feedback
      - models/recommend/feedback.zip
      - models/recommend/feedback_unconstrained

  recommend_evaluate:
    desc: Estimate each policy's value and parity
    cmd: python -m stages.recommend_evaluate
    deps:
      - data/prepared/recommend
      - models/recommend/baseline
      - models/recommend/ppo
      - models/recommend/ppo_unconstrained
      - models/recommend/feedback
      - models/recommend/feedback_unconstrained
      - stages/recommend_evaluate.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/recommend
    params:
      - seed
      - recommend
    outs:
      - plots/recommend/results.json
      - metrics/test/recommend.json: {cache: false}
    metrics:
      - metrics/recommend.json: {cache: false}

  recommend_page:
    desc: Draw the track's figures and page
    cmd: python -m stages.recommend_page
    deps:
      - plots/recommend/results.json
      - stages/recommend_page.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/report
    outs:
      - plots/recommend/learning.png
      - plots/recommend/offers.png
      - plots/recommend/learning.csv
      - plots/recommend/slices.csv
      - plots/recommend/report.html

  report:
    desc: Join the tracks in one page
    cmd: python -m stages.report
    deps:
      - plots/tabular/results.json
      - plots/recommend/results.json
      - plots/tabular/frontier.png
      - plots/tabular/learning.png
      - plots/recommend/learning.png
      - plots/recommend/offers.png
      - stages/report.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/report
    outs:
      - plots/report.html

  gate:
    desc: If asked, fail the run unless every requirement passes
    cmd: python -m stages.gate
    deps:
      - plots/report.html
      - plots/tabular/results.json
      - plots/recommend/results.json
      - stages/gate.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/report
    params:
      - params.yaml:

plots:
  - Reweighting reward:
      x: episode
      y: {plots/tabular/learning.csv: reward}
  - Reweighting gap:
      x: episode
      y: {plots/tabular/learning.csv: gap}
  - PPO reward:
      x: update
      y: {plots/recommend/learning.csv: [ppo_reward, ppo_unconstrained_reward]}
      y_label: reward
  - Recommender parity gap:
      x: update
      y: {plots/recommend/learning.csv: [ppo_parity_gap, feedback_parity_gap, feedback_unconstrained_parity_gap]}
      y_label: parity gap
  - plots/tabular/slices.png
  - plots/tabular/frontier.png
  - plots/recommend/offers.png
