"""The compiled loops, and the SIMD numbers and packed matrices that they are written on."""
