"""The on-board commands. A module here imports only click until its command runs."""
