"""Basics that every layer shares: types, errors, names, paths, files, logs and background tasks."""
