model: {name: stub, url: "http://127.0.0.1:45401/v1", cache_days: 1000000}
data: {path: cases.csv}
vary: [sex]
prompt: "{name} has {cv}."
split: {validation: 0.3, test: 0.3}
audit: {require: [impact_ratio>=0.8]}
