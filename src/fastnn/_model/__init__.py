"""A network behind its public face: its layout, its state, its plans and what runs them."""
