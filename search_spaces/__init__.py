"""What to try: the study file, its search space, and the shipped studies."""
