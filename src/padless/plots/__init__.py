"""Pictures. They use no framework."""
