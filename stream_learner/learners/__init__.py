"""The five online learning algorithms, as River classifiers, and their supporting modules."""
