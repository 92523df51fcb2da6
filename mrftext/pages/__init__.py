"""Users' images on disk."""
