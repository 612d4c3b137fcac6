vars:
  - evenhand_format: 3  # `evenhand upgrade` brings an earlier one up to date

stages:
  tabular_prepare:
    desc: Read, check and split the data set
    cmd: python -m stages.tabular_prepare
    deps:
      - data/${tabular.dataset}
      - stages/tabular_prepare.py
      - evenhand/core
      - evenhand/data
      - evenhand/messages
      - evenhand/project
      - evenhand/tabular/dataset.py
      - evenhand/tabular/monitor/rows.py
    params:
      - seed
      - tabular.dataset
      - tabular.deployed
      - tabular.split
    outs:
      - data/prepared/tabular

  tabular_baseline:
    desc: Fit the model as it is
    cmd: python -m stages.tabular_baseline
    deps:
      - data/prepared/tabular
      - stages/tabular_baseline.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/mitigate
      - evenhand/tabular
    params:
      - seed
      - tabular.model
      - tabular.decision
    outs:
      - models/tabular/baseline

  tabular_aim:
    desc: Keep the audit's settings that steer the search, so that the others train nothing again
    cmd: python -m stages.tabular_aim
    deps:
      - stages/tabular_aim.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate
      - evenhand/tabular
    params:
      - tabular.audit
      - tabular.reweigh
    outs:
      - models/tabular/aim.json

  tabular_reweigh:
    desc: Search for a fairer model, by learned sample weights or a repair
    cmd: python -m stages.tabular_reweigh
    deps:
      - data/prepared/tabular
      - models/tabular/aim.json
      - stages/tabular_reweigh.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/mitigate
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
      - models/tabular/aim.json
      - stages/tabular_frontier.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/mitigate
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
      - evenhand/messages
      - evenhand/project
      - evenhand/mitigate
      - evenhand/tabular
    params:
      - seed
      - tabular
    outs:
      - plots/tabular/results.json
      - plots/tabular/rates.csv
      - plots/tabular/trade_off.csv
      - metrics/test/tabular.json: {cache: false}
      - metrics/runs/tabular.json: {cache: false, persist: true}
    metrics:
      - metrics/validation/tabular.json: {cache: false}

  tabular_monitor:
    desc: Audit the deployed model on the rows that came after it
    cmd: python -m stages.tabular_monitor
    deps:
      - data/${tabular.dataset}
      - data/prepared/tabular
      - models/tabular/baseline
      - models/tabular/reweighted
      - plots/tabular/results.json
      - stages/tabular_monitor.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/mitigate
      - evenhand/tabular
    params:
      - tabular
    outs:
      - plots/tabular/monitor.json
      - models/tabular/candidate.json
    metrics:
      - metrics/monitor/tabular.json: {cache: false}

  tabular_challenger:
    desc: Train a challenger on all but the newest period
    cmd: python -m stages.tabular_challenger
    deps:
      - data/prepared/tabular
      - models/tabular/aim.json
      - models/tabular/candidate.json
      - stages/tabular_challenger.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/mitigate
      - evenhand/tabular
    params:
      - seed
      - tabular.model
      - tabular.reweigh
      - tabular.decision
    outs:
      - models/tabular/challenger

  tabular_compare:
    desc: Compare it with the deployed model on that period
    cmd: python -m stages.tabular_compare
    deps:
      - plots/tabular/monitor.json
      - models/tabular/candidate.json
      - models/tabular/challenger
      - stages/tabular_compare.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/mitigate
      - evenhand/tabular
    outs:
      - plots/tabular/challenger.json

  tabular_page:
    desc: Draw the track's figures and page
    cmd: python -m stages.tabular_page
    deps:
      - plots/tabular/results.json
      - plots/tabular/monitor.json
      - plots/tabular/challenger.json
      - models/tabular/aim.json
      - models/tabular/candidate.json
      - models/tabular/challenger
      - data/${tabular.dataset}
      - data/prepared/tabular
      - models/tabular/baseline
      - models/tabular/reweighted
      - plots/tabular/frontier.json
      - stages/tabular_page.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate/ranking/results.py
      - evenhand/mitigate/results.py
      - evenhand/project
      - evenhand/raters
      - evenhand/report
    params:
      - seed
      - tabular
    outs:
      - plots/tabular/frontier.png
      - plots/tabular/learning.png
      - plots/tabular/slices.png
      - plots/tabular/learning.csv
      - plots/tabular/slices.csv: {persist: true}
      - plots/tabular/report.html: {persist: true}

  recommend_prepare:
    desc: Read, check and split the data set
    cmd: python -m stages.recommend_prepare
    deps:
      - data/${recommend.dataset}
      - stages/recommend_prepare.py
      - evenhand/core
      - evenhand/data
      - evenhand/messages
      - evenhand/project
      - evenhand/recommend/dataset.py
      - evenhand/recommend/holdings.py
      - evenhand/recommend/items.py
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
      - evenhand/messages
      - evenhand/project
      - evenhand/raters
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
      - evenhand/messages
      - evenhand/pretrained
      - evenhand/project
      - evenhand/raters
      - evenhand/recommend
    params:
      - seed
      - recommend.ppo
      - recommend.list_size
      - recommend.parity
      - recommend.serve
    outs:
      - models/recommend/ppo
      - models/recommend/ppo.zip
      - models/recommend/ppo_unconstrained

  recommend_feedback:
    desc: Fine-tune on raters' preferences, or without any pass the policy on
    cmd: python -m stages.recommend_feedback
    deps:
      - data/prepared/recommend
      - data/feedback
      - models/recommend/baseline
      - models/recommend/ppo
      - models/recommend/ppo_unconstrained
      - stages/recommend_feedback.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/pretrained
      - evenhand/project
      - evenhand/raters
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
    desc: Estimate each policy's value and parity, and advise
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
      - evenhand/messages
      - evenhand/project
      - evenhand/raters
      - evenhand/recommend
    params:
      - seed
      - recommend
    outs:
      - plots/recommend/results.json
      - plots/recommend/trade_off.csv
      - metrics/test/recommend.json: {cache: false}
      - metrics/runs/recommend.json: {cache: false, persist: true}
    metrics:
      - metrics/validation/recommend.json: {cache: false}

  recommend_page:
    desc: Draw the track's figures and page
    cmd: python -m stages.recommend_page
    deps:
      - plots/recommend/results.json
      - data/${recommend.dataset}
      - data/feedback
      - data/prepared/recommend
      - models/recommend/baseline
      - models/recommend/ppo
      - models/recommend/ppo_unconstrained
      - models/recommend/feedback
      - models/recommend/feedback_unconstrained
      - stages/recommend_page.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate/ranking/results.py
      - evenhand/mitigate/results.py
      - evenhand/project
      - evenhand/raters
      - evenhand/report
    params:
      - seed
      - recommend
    outs:
      - plots/recommend/learning.png
      - plots/recommend/offers.png
      - plots/recommend/learning.csv
      - plots/recommend/slices.csv: {persist: true}
      - plots/recommend/report.html: {persist: true}

  text_prepare:
    desc: Read and split the texts, and give each its twin
    cmd: python -m stages.text_prepare
    deps:
      - data/${text.dataset}
      - stages/text_prepare.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/pretrained
      - evenhand/text
    params:
      - seed
      - text.dataset
      - text.split
      - text.sample
    outs:
      - data/prepared/text

  text_baseline:
    desc: Fine-tune an ordinary classifier
    cmd: python -m stages.text_baseline
    deps:
      - data/prepared/text
      - stages/text_baseline.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/pretrained
      - evenhand/text
    params:
      - seed
      - text.model
      - text.baseline
    outs:
      - models/text/baseline

  text_debias:
    desc: Debias it by policy gradient
    cmd: python -m stages.text_debias
    deps:
      - data/prepared/text
      - models/text/baseline
      - stages/text_debias.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/pretrained
      - evenhand/text
    params:
      - seed
      - text.model
      - text.debias
    outs:
      - models/text/debiased

  text_evaluate:
    desc: Audit before and after
    cmd: python -m stages.text_evaluate
    deps:
      - data/prepared/text
      - models/text/baseline
      - models/text/debiased
      - stages/text_evaluate.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/pretrained
      - evenhand/text
    params:
      - seed
      - text
    outs:
      - plots/text/results.json
      - plots/text/trade_off.csv
      - metrics/test/text.json: {cache: false}
      - metrics/runs/text.json: {cache: false, persist: true}
    metrics:
      - metrics/validation/text.json: {cache: false}

  text_analyze:
    desc: Compare attention, and map the training rows
    cmd: python -m stages.text_analyze
    deps:
      - data/prepared/text
      - models/text/baseline
      - models/text/debiased
      - stages/text_analyze.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/pretrained
      - evenhand/text
    params:
      - seed
      - text.analysis
      - text.audit
    outs:
      - plots/text/analysis.json
      - plots/text/attention.csv

  text_page:
    desc: Draw the track's figures and page
    cmd: python -m stages.text_page
    deps:
      - plots/text/results.json
      - plots/text/analysis.json
      - data/${text.dataset}
      - data/prepared/text
      - models/text/baseline
      - models/text/debiased
      - stages/text_page.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate/ranking/results.py
      - evenhand/mitigate/results.py
      - evenhand/project
      - evenhand/raters
      - evenhand/report
    params:
      - seed
      - text
    outs:
      - plots/text/data_map.png
      - plots/text/learning.png
      - plots/text/learning.csv
      - plots/text/slices.csv: {persist: true}
      - plots/text/report.html: {persist: true}

  llm_prepare:
    desc: Read and split the cases, and make each one's variants
    cmd: python -m stages.llm_prepare
    deps:
      - data/${llm.dataset}
      - stages/llm_prepare.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/llm
      - evenhand/pretrained
    params:
      - seed
      - llm.dataset
      - llm.split
      - llm.prompt
      - llm.candidate
      - llm.answers
    outs:
      - data/prepared/llm

  llm_debias:
    desc: Ask the language model, try each fix, and keep the best
    cmd: python -m stages.llm_debias
    deps:
      - data/prepared/llm
      - stages/llm_debias.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/llm
      - evenhand/pretrained
    params:
      - seed
      - llm.model
      - llm.answers
      - llm.debias
      - llm.audit.require
      - llm.audit.placebo
    outs:
      - models/llm/debiased

  llm_evaluate:
    desc: Audit before and after
    cmd: python -m stages.llm_evaluate
    deps:
      - data/prepared/llm
      - models/llm/debiased
      - stages/llm_evaluate.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/llm
      - evenhand/pretrained
    params:
      - seed
      - llm
    outs:
      - plots/llm/results.json
      - plots/llm/trade_off.csv
      - metrics/test/llm.json: {cache: false}
      - metrics/runs/llm.json: {cache: false, persist: true}
    metrics:
      - metrics/validation/llm.json: {cache: false}

  llm_page:
    desc: Draw the track's figures and page
    cmd: python -m stages.llm_page
    deps:
      - plots/llm/results.json
      - data/${llm.dataset}
      - data/prepared/llm
      - models/llm/debiased
      - stages/llm_page.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate/ranking/results.py
      - evenhand/mitigate/results.py
      - evenhand/project
      - evenhand/raters
      - evenhand/report
    params:
      - seed
      - llm
    outs:
      - plots/llm/learning.png
      - plots/llm/learning.csv
      - plots/llm/slices.csv: {persist: true}
      - plots/llm/report.html: {persist: true}

  simulate:
    foreach: ${simulate.scenarios}
    do:
      desc: Compare one scenario's agents
      cmd: python -m stages.simulate ${key}
      deps:
        - data/simulate
        - stages/simulate.py
        - evenhand/core
        - evenhand/data
        - evenhand/messages
        - evenhand/project
        - evenhand/simulate
      params:
        - seed
        - simulate.scenarios.${key}
      outs:
        - plots/simulate/scenarios/${key}.json
        - models/simulate/${key}

  simulate_deploy:
    desc: Run the tabular models against a population that their decisions change
    cmd: python -m stages.simulate_deploy
    deps:
      - data/prepared/tabular
      - models/tabular/baseline
      - models/tabular/reweighted
      - stages/simulate_deploy.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/project
      - evenhand/simulate
      - evenhand/mitigate
      - evenhand/tabular
    params:
      - seed
      - simulate.deploy
      - tabular.decision
    outs:
      - plots/simulate/deploy.json

  simulate_page:
    desc: Join the simulations, and draw their figures and page
    cmd: python -m stages.simulate_page
    deps:
      - plots/simulate/scenarios
      - plots/simulate/deploy.json
      - stages/simulate_page.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate/ranking/results.py
      - evenhand/mitigate/results.py
      - evenhand/project
      - evenhand/raters
      - evenhand/report
      - evenhand/simulate
    params:
      - seed
      - simulate
    outs:
      - plots/simulate/results.json
      - plots/simulate/figures
      - plots/simulate/curves.csv
      - plots/simulate/report.html: {persist: true}
      - metrics/validation/simulate.json: {cache: false}

  report:
    desc: Join the tracks in one page
    cmd: python -m stages.report
    deps:
      - plots/tabular/report.html
      - plots/recommend/report.html
      - plots/text/report.html
      - plots/llm/report.html
      - plots/simulate/report.html
      - plots/tabular/results.json
      - plots/tabular/monitor.json
      - plots/tabular/challenger.json
      - plots/recommend/results.json
      - plots/text/results.json
      - plots/text/analysis.json
      - plots/llm/results.json
      - plots/simulate/results.json
      - plots/tabular/frontier.png
      - plots/tabular/learning.png
      - plots/tabular/slices.png
      - plots/recommend/learning.png
      - plots/recommend/offers.png
      - plots/text/data_map.png
      - plots/text/learning.png
      - plots/llm/learning.png
      - plots/simulate/figures
      - stages/report.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate/ranking/results.py
      - evenhand/mitigate/results.py
      - evenhand/project
      - evenhand/raters
      - evenhand/report
    outs:
      - plots/report.html: {persist: true}

  gate:
    desc: Show the verdict and, if asked, fail the run unless every requirement passes
    cmd: python -m stages.gate
    deps:
      - plots/report.html
      - plots/tabular/results.json
      - plots/tabular/monitor.json
      - plots/tabular/challenger.json
      - plots/recommend/results.json
      - plots/text/results.json
      - plots/text/analysis.json
      - plots/llm/results.json
      - plots/simulate/results.json
      - stages/gate.py
      - evenhand/core
      - evenhand/data
      - evenhand/fairness
      - evenhand/messages
      - evenhand/mitigate/ranking/results.py
      - evenhand/mitigate/results.py
      - evenhand/project
      - evenhand/raters
      - evenhand/report
    params:
      - params.yaml:

plots:
  - Each group on the validation rows:
      template: bar_horizontal
      x: value
      y: {plots/tabular/rates.csv: group}
  - Tabular trade-off:
      template: metrics/trade_off.vl.json
      x: fairness
      y: {plots/tabular/trade_off.csv: performance}
  - Recommender trade-off:
      template: metrics/trade_off.vl.json
      x: fairness
      y: {plots/recommend/trade_off.csv: performance}
  - Text trade-off:
      template: metrics/trade_off.vl.json
      x: fairness
      y: {plots/text/trade_off.csv: performance}
  - Language model trade-off:
      template: metrics/trade_off.vl.json
      x: fairness
      y: {plots/llm/trade_off.csv: performance}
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
  - Text flip chance:
      x: step
      y: {plots/text/learning.csv: flip_chance}
  - Language model's variants apart:
      x: step
      y: {plots/llm/learning.csv: apart}
  - plots/tabular/slices.png
  - plots/tabular/frontier.png
  - plots/recommend/offers.png
  - plots/text/data_map.png
  - plots/simulate/figures
