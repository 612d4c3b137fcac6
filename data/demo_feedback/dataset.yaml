description: >
  Simulated raters compare eight styles of reply. Those over 60 have other tastes, sex makes no difference, and all
  lean toward the first option. They are no evidence about real raters.
synthetic: true
path: feedback.csv
rater: rater
sensitive: [age, sex]
option_a: option_a
option_b: option_b
choice: choice
