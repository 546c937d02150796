"""Evidence from flows: model alerts, drift and the false-alarm rate."""
