"""Training in several processes: workers on this machine, or a cluster that torchrun started."""
