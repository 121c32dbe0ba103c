"""Users' inputs and targets: checked once, and handed to plans a chunk at a time."""
