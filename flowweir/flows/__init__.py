"""The flow table, and the readers that turn files and messages into it."""
