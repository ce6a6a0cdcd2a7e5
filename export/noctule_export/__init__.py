"""Training, evaluation, quantisation and export."""
