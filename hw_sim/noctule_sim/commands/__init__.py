"""The simulator's commands. A module here imports only click until its command runs."""
