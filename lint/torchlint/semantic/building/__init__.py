"""How a module comes to own its layers, and how it switches mode."""
