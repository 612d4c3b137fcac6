"""Making a language model fairer: in its weights or in its prompt, and the choice among those."""
