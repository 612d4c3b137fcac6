"""What is handed to someone else: a memo, a model card, and a summary for New York City's Local Law 144."""
