"""Learning from a log: the supervised estimates, a policy's value, and the advice on deploying it."""
