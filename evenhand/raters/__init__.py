"""Real raters' feedback: reading it, finding whose preferences it holds, and a reward model that serves them all."""
