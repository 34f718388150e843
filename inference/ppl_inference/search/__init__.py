"""Finding where to start. Nothing here needs to be exact, and none of it becomes a draw."""
