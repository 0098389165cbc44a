"""Schema reviews: an operator or a policy decides where a new schema's columns go."""
