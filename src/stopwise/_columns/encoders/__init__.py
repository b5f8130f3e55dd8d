"""The types of column. Each is an `Encoder`, whose arithmetic is part of the model file format."""
