"""What classifying, tagging and embedding share: running a `TextEncoder`, and training one."""
