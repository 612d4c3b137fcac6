path: rows.csv
label: hired
sensitive: [sex]
