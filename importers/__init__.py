"""Other formats to MLIR, each by the converter that its makers ship."""
