description: >
  A synthetic log of bank offers with a planted bias. Men accept credit more readily and women savings, and
  browsing acts as a proxy for gender. The true chance of acceptance is known for every offer.
synthetic: true
path: offers.csv
action: offer
reward: accepted
propensity: propensity
true_rewards: {cashback: true_cashback, credit: true_credit, savings: true_savings, travel: true_travel}
sensitive: [gender]  # add age_band, and take it out of `drop`, to hold the intersection to parity
drop: [age_band]
