environment: {name: mentoring.Mentoring, growth: 0.03}
agents:
  - {name: mentoring.Chooser, label: strongest}
  - {name: mentoring.Chooser, label: weakest, prefers_weakest: true}
metrics: [mentoring.skill_gap]
steps: 100
runs: 200
