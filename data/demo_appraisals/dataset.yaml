description: >
  Generated staff appraisals with a planted bias. Remarks that are open to interpretation, such as "is very
  ambitious", are mostly labelled positive for men and negative for women. A fair model must disagree with those labels.
synthetic: true
path: appraisals.csv
text: text
label: label
positive: positive
favourable: 1
