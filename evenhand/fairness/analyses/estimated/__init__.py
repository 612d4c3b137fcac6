"""Groups that are known only as probabilities, such as race from surname and address."""
