"""Writes a schedule as loops over tiles.

Start at `schedule_writer.py`.
"""
