"""The members of a stack."""
