"""Flow time: each partition's clock, and the merge of partitions into one order."""
