"""The recommender track: offline PPO under a parity penalty, then fine-tuning on feedback."""
