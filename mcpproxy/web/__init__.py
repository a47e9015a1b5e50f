"""The dashboard: screens in the browser for the operations in `admin`."""
