"""The SQLite store in a state folder: the authority for offsets, incidents and pending deliveries."""
