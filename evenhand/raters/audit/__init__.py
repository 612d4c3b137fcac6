"""The audit of raters: who disagrees, who is overruled, and who leans."""
