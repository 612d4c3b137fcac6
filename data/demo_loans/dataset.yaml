description: >
  Synthetic loan decisions with a planted bias. Finances are alike in every group, but past approvals were
  lowered for women and for the minority. Occupation and district act as proxies for them.
synthetic: true
path: loans.csv
label: approved
positive: "yes"
favourable: 1
decision_names: [approved, declined]
sensitive: [sex, ethnicity]
drop: [applicant_id]
