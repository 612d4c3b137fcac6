"""Every metric for every slice, and the gaps and changes that follow from them."""
