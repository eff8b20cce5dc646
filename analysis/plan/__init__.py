"""What reads or checks a plan."""
