"""What both frameworks share: settings, wiring, positions, masks and the checkpoint format."""
