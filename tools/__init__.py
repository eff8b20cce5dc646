"""Command lines and the report page."""
