"""What a stream stores, as types with explicit encodings."""
