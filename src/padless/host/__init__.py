"""The process that padless runs in: its cores, threads, forks and signals."""
