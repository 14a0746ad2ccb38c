"""Result -> output folder, report and terminal."""
