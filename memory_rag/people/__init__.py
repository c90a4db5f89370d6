"""What is known of a user, and forgetting it."""
