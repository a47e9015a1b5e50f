"""What a job costs in a real client, with and without the proxy."""
