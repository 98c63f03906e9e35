"""What calls into unread code do."""
