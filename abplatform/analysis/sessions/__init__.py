"""What happened in one session: its totals, threads and incidents."""
