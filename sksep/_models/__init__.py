"""The mathematics: arrays in, arrays out, with no files and no scikit-learn."""
