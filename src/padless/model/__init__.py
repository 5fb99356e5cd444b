"""The Transformer with no framework: settings, protocols, layouts, positions and the wiring."""
