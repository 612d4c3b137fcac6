"""What the tracks on Hugging Face models share: finding a model, scoring texts, and the training loop."""

import os

# Torch's threads spin while they wait for each other, so one that shares its core with another job holds up the rest
# at every operation. OpenMP reads this once, when torch is first imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
