"""The commands, one to a file. Start at `opt.py`; the files that start with `_` are what several share."""
