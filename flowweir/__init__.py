"""Streaming intrusion detection and alert correlation on network flow records."""

__version__ = "0.1.0"
