"""The changes to IR that passes are made of."""
