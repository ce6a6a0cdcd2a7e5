"""Stand-ins for the hardware: scenarios, the analyzer and the link."""
