"""Pairs of alerts, and the incidents that grow from them."""
