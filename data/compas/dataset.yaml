description: Defendants in Broward County; the label is a new offence within two years. ProPublica, 2016.
source: Download it from ProPublica (https://github.com/propublica/compas-analysis).
path: compas-scores-two-years.csv
label: two_year_recid
favourable: 0  # being flagged as likely to reoffend is the harm
decision_names: [rated low risk, rated high risk]
sensitive: [sex, race]
merge:
  race: {African-American: African-American, Caucasian: Caucasian, Other: "*"}
# Listed, because most other columns are known only after the outcome.
features: [age, juv_fel_count, juv_misd_count, juv_other_count, priors_count, c_charge_degree]
filter:
  days_b_screening_arrest: {min: -30, max: 30}
