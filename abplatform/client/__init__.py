"""What runs on the user's side: the SDK, launcher, hooks, sync and gateway, on the standard library alone."""
