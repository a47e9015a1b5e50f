"""Installing the ranking models: download, check and quantize."""
