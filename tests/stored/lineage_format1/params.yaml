seed: 0
tabular: {dataset: rows, split: {validation: 0.2, test: 0.2}}
