"""What a user might run in place of Granulo. Each takes BROKER INPUT OUTPUT as its arguments."""
