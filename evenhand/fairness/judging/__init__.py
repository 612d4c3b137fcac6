"""Each requirement's first answer, from where its intervals lie against the bound."""
