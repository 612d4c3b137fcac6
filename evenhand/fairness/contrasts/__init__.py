"""Gaps between like and like: pooled over strata, or adjusted for other columns."""
