"""When each op runs."""
