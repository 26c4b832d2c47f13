"""Models of tables, the recipes that fit them, and the model file."""
