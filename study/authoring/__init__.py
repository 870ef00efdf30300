"""Creating and editing studies, their photos and their attack settings."""
