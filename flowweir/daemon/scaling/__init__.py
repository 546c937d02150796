"""Past one machine: scorers share the input in a consumer group, and send batches to one correlator."""
