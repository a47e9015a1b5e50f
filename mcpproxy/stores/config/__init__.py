"""The user's config file: its shape, reading it, expanding `${…}` and editing it."""
