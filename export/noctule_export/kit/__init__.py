"""The offline kit: one file that carries Noctule, its libraries and a flight's settings to a Jetson."""
