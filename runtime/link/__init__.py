"""ELF, so that no linker need be installed: reads an object, adds weights to it, and links it.

Start at `linker.py`.
"""
