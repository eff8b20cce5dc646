"""What comes before and after upstream's bufferization.

Start at `one_shot.py`.
"""
