"""The changes to IR that passes are made of, with a folder for each subject.

Start at the pass that you care about, and follow its imports.
"""
