"""Fairer ranked lists: one offset for each group, added to the scores before each list is sorted."""
