"""What is wrong with the platform itself: one record for the status page, its JSON and the navigation."""
