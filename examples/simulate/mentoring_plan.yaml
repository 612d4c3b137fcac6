environment: {name: mentoring.Mentoring, growth: 0.03}
agents:
  - {name: mentoring.Chooser, label: strongest}
  - {name: best_fixed, gap: skill_gap, max_gap: 0.1, runs: 64}  # or ppo
metrics: [mentoring.skill_gap]
steps: 100
runs: 1000
