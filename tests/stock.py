"""The pipeline whose results count as right."""

STOCK = (
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
    " copy-before-write},convert-bufferization-to-memref,convert-linalg-to-loops"
)
"""Upstream's passes alone. Each write gets a buffer of its own, so no analysis is trusted, not even upstream's."""
