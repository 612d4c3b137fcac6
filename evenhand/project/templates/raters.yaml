# What `init` adds to a project's dvc.yaml and params.yaml for the raters track.
stages:
  raters_audit:
    desc: Find who disagrees, who is overruled, and who leans
    cmd: evenhand stage raters_audit
    deps:
      - data/${raters.dataset}
    params:
      - seed
      - raters
    outs:
      - plots/raters/results.json
    metrics:
      - metrics/validation/raters.json: {cache: false}

  raters_page:
    desc: Draw the track's page
    cmd: evenhand stage raters_page
    deps:
      - plots/raters/results.json
      - data/${raters.dataset}
    params:
      - seed
      - raters
    outs:
      - plots/raters/slices.csv: {persist: true}
      - plots/raters/report.html: {persist: true}

plots:
  - How far each group of raters disagrees with the others:
      template: bar_horizontal
      x: disagreement
      y: {plots/raters/slices.csv: group}

params:
  dataset: null  # a folder in data/ with a dataset.yaml
  audit:
    require: []  # such as disagreement=0.2, overruled=0.1, position=0.05 or alpha>=0.67
    confidence: 0.95
    min_size: 0  # groups of fewer raters are not judged
    quote: false  # true quotes the texts that are disputed, in place of their lines
