"""What `tidegate demo` does. `story` tells it in order, and `compare` judges its end."""
