format: 1
data: {path: answers.csv, rater: rater, sensitive: [age], items: items.csv, text: about}
audit: {require: [shortfall=0.05]}
