"""What every layer needs: types, limits, checks, extras and progress bars."""
