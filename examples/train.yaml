# A training configuration for the synthetic loans. Only `data` is required.
data:
  path: ../data/demo_loans/loans.csv
  label: approved
  positive: "yes"
  sensitive: [sex, ethnicity]
  drop: [applicant_id]
model:
  class: sklearn.linear_model.LogisticRegression
  params: {max_iter: 1000}
seed: 0
