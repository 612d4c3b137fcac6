description: 1994 US census records; the label is an income above $50,000. Becker and Kohavi, CC BY 4.0.
source: Download the Adult data set from the UCI repository (https://archive.ics.uci.edu/dataset/2/adult).
path: [adult.data, adult.test]
# The files have no header, and adult.test opens with a comment.
columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship, race, sex,
          capital_gain, capital_loss, hours_per_week, native_country, income]
comment: "|"
label: income
positive: ">50K"
favourable: 1
sensitive: [sex, race]
merge:
  race: {White: White, Black: Black, Other: "*"}
keep: [age, marital_status, relationship, native_country]  # protected, but features in the literature
drop: [fnlwgt]  # a sampling weight, not a fact about the person
