format: 1
data: {path: appraisals.csv, text: text, label: label, positive: positive, swap: {pairs: [[lassie, laddie]]}}
model: {name: encoder, max_length: 64}
baseline: {num_epochs: 15, learning_rate: 0.003}
debias: {method: policy_gradient, pg_lambda: 2, estimator: exact, exempt_classes: [], learning_rate: 0.001}
analysis: {num_epochs_classifier: 2}
audit: {require: []}
