"""Measuring the ranking on tasks whose right tools are known."""
