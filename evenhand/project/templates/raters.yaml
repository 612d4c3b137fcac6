# What `init` adds to a project's params.yaml for the raters track, which is one step.
params:
  dataset: null  # a folder in data/ with a dataset.yaml
  audit:
    require: []  # such as disagreement=0.2, overruled=0.1, position=0.05 or alpha>=0.67
    confidence: 0.95
    min_size: 0  # groups of fewer raters are not judged
    quote: false  # true quotes the texts that are disputed, in place of their lines
