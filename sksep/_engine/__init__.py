"""The STFT, blocks and threads, which drive any model."""
