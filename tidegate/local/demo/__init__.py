"""What `tidegate demo` does. `story` runs its steps in order, and `compare` checks the result.

It may import the rest of `local`, `device`, and the features.
"""
