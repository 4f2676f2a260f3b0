"""File formats: bytes on one side, plain arrays and tables on the other."""
