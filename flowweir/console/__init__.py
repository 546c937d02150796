"""The incident pages, served live or written as a report."""
