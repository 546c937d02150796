"""Alert correlation as a learning task: which of the flows that share an address belong together."""
