"""The long-running service: Kafka in, a checkpoint store, outputs and metrics."""
