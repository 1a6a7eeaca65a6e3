"""The rule language: parsing, feature type inference, hashing, and compilation to a circuit."""
