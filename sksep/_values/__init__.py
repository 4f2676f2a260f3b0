"""What users make and pass around. Each is immutable, and checked when it is made."""
