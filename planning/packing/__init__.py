"""Sizes and lifetimes to offsets."""
