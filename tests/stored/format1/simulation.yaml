format: 1
environment: {name: epidemic, graph: karate, model: sir, treatment: vaccine}
agent: {name: random}
steps: 5
runs: 100
seed: 0
