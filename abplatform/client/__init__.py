"""What runs on the user's side: the SDK and the launcher. It needs only the standard library."""
