"""The scikit-learn estimators, one to a file: each checks its parameters and picks a model."""
