"""Looking for harmed groups that nobody named: half of the rows propose them, and the others test them."""
