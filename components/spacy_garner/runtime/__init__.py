"""What tagging needs. Nothing here imports torch."""
