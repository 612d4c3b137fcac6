"""Reading files, describing and validating data sets, and splitting them."""
