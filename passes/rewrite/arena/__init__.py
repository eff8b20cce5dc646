"""What a plan needs beside its slots: arguments in the arena, arenas for workers, moves and the sanitizer.

Each file stands alone, but `worker_arenas.py` builds on `workers.py`.
"""
