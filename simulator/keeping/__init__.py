"""What runs keep for later ones. Whatever goes wrong here only means that some work is done again."""
