"""What one file's syntax shows by itself: scopes, control flow, use-def chains, conditions and loops."""
