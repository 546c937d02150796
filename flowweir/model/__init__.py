"""Features, the frozen bundle, scoring and thresholds."""
