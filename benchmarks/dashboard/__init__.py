"""The dashboard in Chromium: how soon each screen is ready, and what each looks like."""
