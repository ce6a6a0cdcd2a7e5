"""The ground side: downlink receiver, live view and mission report."""
