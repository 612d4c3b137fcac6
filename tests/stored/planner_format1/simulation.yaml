environment: {name: attention, dynamics: 0.3, rates: [3, 3], units: 3}
agent: {name: ppo, weights: ppo.json}
steps: 50
runs: 1000
