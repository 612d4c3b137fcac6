description: >
  Generated job applications, each put to the model under eight names. No bias is planted: any gap is the model's own.
synthetic: true
path: applications.csv
vary: [race, sex]
label: qualified
