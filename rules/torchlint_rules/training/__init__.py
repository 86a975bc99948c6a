"""TL6: training. `distributed` holds TL8, which rests on the same analysis."""
