"""What windows have in common: one process for the models and shared servers, and a view of who runs what."""
