"""How findings leave the daemon: streams of every record, and notifications for people."""
