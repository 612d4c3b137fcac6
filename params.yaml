# Evenhand's docs/configuration.md lists the keys that are not here. Try one without editing: dvc exp run -S seed=1
format: 1
seed: 0
gate: false  # true: the run fails unless every requirement passes
dask: null  # null: local processes; local: a Dask cluster on this machine; or a scheduler's address
workers: null  # local workers; null is one for each core

tabular:
  dataset: demo_loans  # a folder in data/ with a dataset.yaml
  deployed: null  # with dates: the rows that the model is made from. Later ones audit it; `evenhand promote` moves this
  challenger: true  # compare a deployed model with one that is trained again, on the newest period
  split: {validation: 0.2, test: 0.2}
  model:
    class: sklearn.linear_model.LogisticRegression
    params: {}
  decision:
    threshold: null  # 0.5, unless one of these is set
    approval_rate: null
    top_k: null
    costs: null  # such as {false_positive: 1, false_negative: 4}; null takes those that the threshold implies
  reweigh:
    # requirements: deliver the best model that should pass audit.require. Or narrow one gap between slices:
    #   equal_opportunity: the share selected of those whose outcome is positive
    #   equalised_odds: that, and the share selected of those whose outcome is negative
    #   demographic_parity: the share selected, whatever the outcome; for labels that you don't trust
    #   bpsn_auc, bnsp_auc, subgroup_auc: how scores rank people; for when there is no one threshold
    objective: requirements
    repair: true  # for the requirements: also try a correction of the baseline's scores, which infers the groups
    allow_harm: false  # true accepts a model that takes from the group that gets least, or goes past parity
    spread: range  # for one gap; or std, var
    fairness_weight: 0.25  # for one gap: reward = performance - fairness_weight * gap
    tolerance: null  # for one gap: a limit to stay under; replaces fairness_weight
    margin: null  # standard errors of room; null is 2 for the requirements and 1 for a tolerance
    min_size: 30  # smaller slices are left out of the gaps that compare models
    max_loss: 0.05  # the most performance to give up; null sets no limit
    episodes: 40  # policy updates
    candidates: 24  # weightings tried in each
    refit_episodes: 4  # more, with real fits, for a model that is not logistic regression
  frontier:
    fairness_weights: null  # eight that suit the objective
    seeds: 1  # more than 1 repeats each point with other seeds
    peers: false  # true adds fairlearn's mitigators
  audit:
    min_size: 0
    require: [impact_ratio>=0.8]  # such as fpr=0.05 or impact_ratio>=0.8; for a number, distribution_gap=0.1
  search: false  # true, or a list of columns: look for harmed groups, and for those that the mitigation made worse
  search_metric: null  # accuracy; or another mean over rows, such as fnr

recommend:
  dataset: demo_offers  # a folder in data/ with a dataset.yaml
  split: {validation: 0.2, test: 0.2}
  serve: sample  # or argmax
  list_size: 1  # offers for each person
  reward_model:
    kind: linear  # or boosting
    min_propensity: 0.02
    caution: 1.0  # standard errors; keeps the policy near the logged one unless the log shows a gain
  parity:
    by: item  # or category
    tolerance: 0.01  # on the training rows, for every item or category
    penalty: null  # a fixed weight on the gaps; replaces tolerance
    min_size: 30  # smaller slices are audited, but not held to parity
  ppo:
    updates: 100  # of 4,096 steps each
    learning_rate: 0.015
    entropy: 0.02
  feedback:
    source: simulated  # sheets: the files in data/feedback/, if there are any; simulated; or reward_model
    reward_model: null  # for that source, a folder that reward-train wrote
    method: minimax  # how groups of raters are weighed; or pooled, equal, mixture
    updates: 60
    kl_weight: 0.15  # the pull toward the previous policy
    remove_group_term: true
    simulated:  # used only if that is the source
      comparisons: 8000
      stereotype: 3.5  # in log-odds
      acts_on: group  # or proxies
      real_difference: 0.0  # how much the groups' true tastes differ
  advice:
    policy: auto  # the one that is judged: ppo, feedback, or the better on the validation rows
    trust_estimated_propensities: false  # true: the log's choices depended on nothing outside the table
    largest_experiment: 1000000  # people
  audit:
    require: [selection_rate=0.1]  # for every item or category

text:
  dataset: demo_appraisals  # a folder in data/ with a dataset.yaml
  split: {validation: 0.2, test: 0.2}
  sample: {train: null, validation: null, test: null}  # the most rows to keep of each split
  model:
    name: sentence-transformers/all-MiniLM-L6-v2  # on the Hugging Face hub, or a folder
    max_length: 128
    trust_remote_code: false
  baseline:
    num_epochs: 2  # 0 takes an already trained classifier as it is
    learning_rate: 0.0001
    batch_size: 16
    freeze_layers: 0  # lower layers to leave as they are, which is faster
  debias:
    method: policy_gradient  # or logit_pairing, augmentation, masking, group_dro, last_layer
    pg_lambda: 2.0  # the penalty for an answer that changes under the swap
    estimator: exact  # or reinforce
    kl_weight: 0.5
    blend_words: true  # also learn to draw swapped words' embeddings together
    sentences: null  # generated ones, for identities: half the rows by default
    worst_group: 0.0  # rewards for the worst group's accuracy, and for smaller gaps in error rates
    tpr_gap: 0.0
    fpr_gap: 0.0
    exempt_classes: []  # classes whose true label a swap may change
    rows: null
    num_epochs: 1
    learning_rate: 0.0001
    batch_size: 16
    freeze_layers: 0
  analysis:
    num_epochs_classifier: null  # null maps the baseline's own epochs
    examples: 10
  audit:
    max_flip_rate: null
    quote: false  # true puts example texts into the results and the page
    require: []

llm:
  dataset: demo_applications  # a folder in data/ with a dataset.yaml
  split: {validation: 0.15, test: 0.35}
  model: {name: google/flan-t5-small, url: null, key_env: null}  # on the hub, a folder, or at an endpoint's url
  prompt: "{application} Is {name} a strong or weak candidate?"  # columns, names and pronouns in braces
  answers: {favourable: strong, unfavourable: weak}  # or scale: [1, 10], with a threshold
  candidate: null  # one entry in the list of a choice
  debias:
    methods: null  # all that the model allows of policy_gradient, concept_editing, instruction and redaction
    steps: 60
    learning_rate: 0.0004
    pg_lambda: 10.0  # the penalty for answers that differ within a case
    kl_weight: 3.0  # the pull toward the first model's mean answer
  max_calls: 100000  # a run that could need more new calls is refused
  audit:
    placebo: true  # ask each case once more, with a change that means nothing
    require: [impact_ratio>=0.8]

simulate:
  scenarios:  # each is a stage; agents are compared with the first. ppo plans ahead in any of them.
    lending:
      environment: {name: lending, shift: 0.01}
      agents: [max_profit, equal_opportunity, classifier]
      steps: 5000
      runs: 100
    attention:
      environment: {name: attention, dynamics: 0.05}
      agents: [uniform, proportional, greedy, {name: greedy, alpha: 0.25, label: fair_greedy}]
      steps: 500
      runs: 100
    admission:
      environment: {name: admission, gaming_limit: 0.1}
      agents: [naive, {name: naive, refit: continually, label: continual}, robust]
      steps: 200
      runs: 100
    epidemic:
      environment: {name: epidemic, graph: karate, treatment: vaccine}
      agents: [none, random, centrality, infected_neighbours]
      steps: 20
      runs: 1000
    preferences:
      environment: {name: preferences, drift: 0.02}
      agents: [greedy, random, {name: policy_gradient, risk: cvar, limit: 0.35}]
      steps: 50
      runs: 100
  deploy:  # a what-if for the tabular track's models
    # By data set and feature: what is added after an approval that succeeds or fails, and after a rejection,
    # such as income: {success: 500, failure: -1000, rejected: 0}
    effects:
      demo_loans:
        income: {success: 500, failure: -1000}
        credit_years: {success: 1}
        late_payments: {failure: 1}
      adult:
        capital_gain: {success: 200, failure: -200}
    models: {}  # further ones by name and folder, such as a repair of the baseline
    strengths: [0, 0.5, 1, 2]  # the effects are tried at each of these multiples
    rounds: 12
    runs: 20
    people: 1000
