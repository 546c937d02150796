"""The two papers' protocols. Each study saves its predictions, and makes every table from them."""
