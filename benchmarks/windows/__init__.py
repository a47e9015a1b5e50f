"""A soak of five windows with shared and own servers, while hubs, windows and servers are killed."""
