data: ../data/demo_appraisals  # or the keys of a dataset.yaml: path, text, label, ...
model: {name: sentence-transformers/all-MiniLM-L6-v2}
baseline: {num_epochs: 2}
debias: {pg_lambda: 2}
seed: 0
