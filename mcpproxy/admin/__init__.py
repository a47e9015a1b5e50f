"""What a person does to their proxy, as typed operations that every front end calls."""
