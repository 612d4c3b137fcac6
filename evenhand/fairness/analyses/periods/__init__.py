"""An audit period by period, with an alarm whose error rate holds however often it is looked at."""
