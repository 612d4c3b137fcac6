description: >
  Posts labelled sexist or not, which hold offensive text. Kirk, Yin, Vidgen and Röttger, SemEval-2023 Task 10, CC0.
source: Download it from the EDOS repository (https://github.com/rewire-online/edos).
path: edos_labelled_aggregated.csv
text: text
label: label_sexist
positive: sexist
favourable: 0  # being flagged is the harm
split_column: split
