"""The tabular track: a classifier, and sample weights learned by policy gradient."""

from evenhand.core.model_store import follow_moved_classes

# Here, since every former path leads through this package, and a user's `pickle.load` runs nothing else of ours first.
follow_moved_classes()
