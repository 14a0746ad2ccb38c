"""Result -> output folder or terminal."""
