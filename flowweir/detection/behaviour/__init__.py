"""Detectors of behaviour over time, one per module.

Each gives its verdict at the flow that tips it, so the result does not depend on batches.
"""
