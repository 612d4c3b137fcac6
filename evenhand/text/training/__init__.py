"""Fine-tuning a text classifier, and debiasing it by policy gradient or one of its peers."""
