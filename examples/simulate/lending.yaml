environment: {name: lending, shift: 0.01}
agents: [max_profit, equal_opportunity]
steps: 2000
runs: 400
seed: 0
