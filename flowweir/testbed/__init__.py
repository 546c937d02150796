"""A small network in namespaces of its own, where scheduled attacks meet the real daemon."""
