"""The largest sizes that sksep accepts. ``docs/formats.md`` states them for users."""

MAX_CHANNELS = 64
MAX_SOURCES = 32
MAX_ECHOES = 500
MAX_CORNERS = 100
MIN_FFT, MAX_FFT = 16, 65536
MAX_OVERLAP = 16
"""The most frames that may cover one sample."""
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 384000
MAX_COVARIANCE_BYTES = 2 << 30
MAX_ATOMS = 10000
MAX_ARCHIVE_BYTES = 2 << 30

# These three also catch wrong units: centimetres for metres, milliseconds for seconds.
MAX_LENGTH = 200.0
MAX_SHORTEST_SIDE = 50.0
MAX_T60 = 20.0

MAX_SCORED_SIGNALS = 128
"""Sources times channels, in BSS Eval."""
MAX_FILTER_LENGTH = 4096
